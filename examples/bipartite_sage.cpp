// SAGEConv from users to the items that they rated. The two sides have different feature dimensions.
#include <shardsage/nn/sage_conv.h>

#include <iostream>

int main() {
  const at::Tensor users = at::tensor({0, 1, 1, 2, 3});
  const at::Tensor items = at::tensor({0, 0, 1, 1, 2});
  const at::Tensor ratings = at::tensor({1.0F, 0.5F, 1.0F, 0.2F, 0.8F});
  const auto graph = shardsage::Graph::bipartite(users, items, /*num_src=*/4, /*num_dst=*/3);

  shardsage::SAGEConv layer(shardsage::Widths{5, 10}, 2, "mean");
  // All-ones weights make the output easy to verify.
  for (const auto& linear : {layer->fc_self, layer->fc_neigh}) linear->weight.detach().fill_(1);
  const at::Tensor user_features = at::arange(20).view({4, 5}) / 10;
  const at::Tensor item_features = at::arange(30).view({3, 10}) / 10;
  const at::Tensor item_embeddings = layer(graph, std::pair{user_features, item_features}, ratings);

  std::cout << "One row for each item: " << item_embeddings.sizes() << '\n' << item_embeddings << '\n';
}
