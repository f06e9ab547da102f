// The classic GCN run (Kipf and Welling, 2017) on a whole graph, with three implementations of the layer.
//
//   gcn_three_ways DATA [graphconv|user|builtin] [SEED]
//   gcn_three_ways DATA compare
#include <shardsage/base/error.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/job.h>
#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/message_passing.h>
#include <shardsage/trainer/optimizer.h>
#include <shardsage/trainer/whole_graph.h>

using namespace shardsage;

// The first implementation is the library's GraphConv. The other two derive from this class, which has
// parameters of the same names and shapes.
struct CustomLayer : torch::nn::Module {
  CustomLayer(int64_t in, int64_t out) {
    const double bound = 1 / std::sqrt(out);
    weight = register_parameter("weight", at::empty({in, out}).uniform_(-bound, bound));
    bias = register_parameter("bias", at::empty({out}).uniform_(-bound, bound));
  }
  at::Tensor weight;
  at::Tensor bias;
};

struct WithUserFunctions : CustomLayer {
  using CustomLayer::CustomLayer;

  at::Tensor forward(Graph& graph, const Rows& h) {
    const auto scope = graph.local_scope();
    graph.ndata().set("h", fused_linear(h, weight.t()));
    update_all(
        graph, [](const EdgeBatch& edges) -> Named { return {{"m", edges.src["h"] * edges.src["norm"]}}; },
        [](const NodeBatch& nodes) -> Named {
          return {{"h", nodes.mailbox["m"].sum(1) * nodes.data["norm"]}};
        },
        [&](const NodeBatch& nodes) -> Named { return {{"h", nodes.data["h"] + bias}}; });
    return graph.ndata().pop("h");
  }
};

struct WithBuiltIns : CustomLayer {
  using CustomLayer::CustomLayer;

  at::Tensor forward(Graph& graph, const Rows& h) {
    const auto scope = graph.local_scope();
    graph.ndata().set("h", fused_linear(h, weight.t()) * graph.ndata()["norm"]);
    update_all(graph, fn::copy_u("h", "m"), fn::sum("m", "h"));
    return graph.ndata().pop("h") * graph.ndata()["norm"] + bias;
  }
};

template <class Layer>
struct Gcn : torch::nn::Module {
  explicit Gcn(const WholeGraph& data)
      : first(register_module("first", std::make_shared<Layer>(data.features.width(), 16))),
        second(register_module("second", std::make_shared<Layer>(16, data.classes))) {}

  at::Tensor forward(WholeGraph& data) {
    const at::Tensor hidden = first->forward(data.graph, data.features).relu();
    return second->forward(data.graph, dropout(data.graph, hidden, 0.5, is_training()));
  }

  double compute_accuracy(WholeGraph& data, const at::Tensor& nodes) {
    const at::NoGradGuard no_grad;
    eval();
    const at::Tensor is_correct = forward(data).argmax(1).eq(data.labels).index_select(0, nodes);
    train();
    return is_correct.to(at::kDouble).mean().item<double>();
  }

  std::shared_ptr<Layer> first;
  std::shared_ptr<Layer> second;
};

template <class Layer>
void train_gcn(WholeGraph& data) {
  Gcn<Layer> model(data);
  Optimizer adam(Group(), model.parameters(), /*weight_decay=*/5e-4);
  const at::Tensor labels = data.labels.index_select(0, data.train);
  double seconds = 0;
  for (int epoch = 1; epoch <= 200; ++epoch) {
    const Stopwatch stopwatch;
    const at::Tensor loss = at::cross_entropy_loss(model.forward(data).index_select(0, data.train), labels);
    loss.backward();
    adam.update(epoch, /*learning_rate=*/0.01);
    seconds += stopwatch.seconds();
    if (epoch % 10 != 0) continue;
    fmt::println("Epoch {:05} | Time(s) {:.5f} | Loss {:.4f} | Accuracy {:.4f} | ETputs(KTEPS) {:.2f}", epoch,
                 seconds / epoch, loss.item<double>(), model.compute_accuracy(data, data.valid),
                 data.graph.num_edges() * epoch / seconds / 1000);
  }
  fmt::println("Test accuracy {:.4f}", model.compute_accuracy(data, data.test));
}

template <class Layer>
double compute_relative_error(Gcn<GraphConvImpl>& reference, WholeGraph& data) {
  Gcn<Layer> model(data);
  for (const auto& item : model.named_parameters())
    item.value().set_data(reference.named_parameters()[item.key()]);
  model.eval();
  const at::Tensor expected = reference.forward(data);
  const at::Tensor error = model.forward(data) - expected;
  return (error.norm() / expected.norm()).item<double>();
}

void compare_implementations(WholeGraph& data) {
  Gcn<GraphConvImpl> reference(data);
  for (const at::Tensor& parameter : reference.parameters()) parameter.detach().normal_();
  reference.eval();
  fmt::println("Relative difference from GraphConv: user {:.1e} builtin {:.1e}",
               compute_relative_error<WithUserFunctions>(reference, data),
               compute_relative_error<WithBuiltIns>(reference, data));
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(WholeGraph&)> modes{{"graphconv", train_gcn<GraphConvImpl>},
                                                           {"user", train_gcn<WithUserFunctions>},
                                                           {"builtin", train_gcn<WithBuiltIns>},
                                                           {"compare", compare_implementations}};
  return run_job([&](const Group&) {
    const std::string mode = argc > 2 ? argv[2] : "graphconv";
    require(argc > 1 && modes.contains(mode),
            "usage: gcn_three_ways DATA [graphconv|user|builtin|compare] [SEED]");
    reuse_all_buffers();
    at::manual_seed(argc > 3 ? std::stoull(argv[3]) : 0);
    WholeGraph data = load_whole_graph({.data = argv[1]}, {.rows = true});
    data.graph = data.graph.remove_self_loops().add_self_loops();
    data.graph.ndata().set("norm", data.graph.in_degrees().rsqrt().unsqueeze(1));
    modes.at(mode)(data);
  });
}
