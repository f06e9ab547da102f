// The shardsage side of bench/layers.py: runs one layer, forward and backward, on the same tensors as DGL.
//
//   run_layer CASE.json
//
// CASE.json names the layer and a directory that holds the graph and the inputs as flat arrays. The weights,
// the result and the gradients are written to shardsage.safetensors in that directory, and the median seconds
// of one pass to standard output.
#include <fmt/format.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/comm/job.h>
#include <shardsage/graph/block_fields.h>
#include <shardsage/nn/gat_conv.h>
#include <shardsage/nn/graph_conv.h>
#include <shardsage/nn/hetero_graph_conv.h>
#include <shardsage/nn/message_passing.h>
#include <shardsage/nn/rel_graph_conv.h>
#include <shardsage/nn/sage_conv.h>
#include <shardsage/nn/stack.h>
#include <shardsage/nn/typed_sage_conv.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/run/named_tensors.h>
#include <shardsage/trainer/run/tensor_file.h>

using namespace shardsage;

namespace {

at::Tensor read_array(const Path& path, at::ScalarType type) {
  std::string bytes = read_text(path);
  return at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone().view(type);
}

// As in layers.py: the relations are equal ranges of the edge ids.
constexpr int64_t kRelationCount = 3;

struct LayerCase {
  std::string name;
  Graph graph;
  at::Tensor x;
  // Defined only on a bipartite graph.
  at::Tensor x_dst;
  at::Tensor edge_weight;
  int64_t out_features;
  int64_t head_count;

  Widths get_in_features() const {
    return x_dst.defined() ? Widths(x.size(1), x_dst.size(1)) : Widths(x.size(1));
  }
};

struct RunnableLayer {
  std::shared_ptr<torch::nn::Module> module;
  std::function<at::Tensor()> forward;
};

std::shared_ptr<Conv> make_conv(const LayerCase& layer) {
  const std::string& name = layer.name;
  const Widths in_features = layer.get_in_features();
  if (name == "graphconv") return GraphConv(in_features.src, layer.out_features).ptr();
  if (name.starts_with("rgcn")) {
    const bool has_bases = name == "rgcn-bases";
    return RelGraphConv(in_features.src, layer.out_features, kRelationCount,
                        RelGraphOptions{.num_bases = has_bases ? 2 : 0, .layer_norm = has_bases})
        .ptr();
  }
  if (name == "typed-sage")
    return std::make_shared<TypedSAGEConv>(
        TypedSAGEOptions{{in_features.src}, std::vector<RelationShape>(kRelationCount)}, layer.out_features);
  if (!name.starts_with("gat")) return SAGEConv(in_features, layer.out_features, name).ptr();
  const bool has_edge_features = name.ends_with("edges");
  const AttentionOptions options{
      .residual = !has_edge_features,
      .edge_features = has_edge_features ? layer.graph.edata()[fields::kEdgeFeatures].size(1) : 0};
  const int64_t head_features = layer.out_features / layer.head_count;
  if (name.starts_with("gatv2"))
    return GATv2Conv(in_features, head_features, layer.head_count, options).ptr();
  return GATConv(in_features, head_features, layer.head_count, options).ptr();
}

RunnableLayer make_hetero_layer(const LayerCase& layer) {
  const auto [src, dst] = layer.graph.edges();
  HeteroGraph graph;
  std::map<std::string, std::shared_ptr<Conv>> convs;
  for (int64_t relation = 0; relation < kRelationCount; ++relation) {
    const std::string name = fmt::format("r{}", relation);
    const at::Tensor mask = layer.graph.edata()[fields::kRelation].eq(relation);
    graph.emplace(CanonicalEdgeType{"a", name, "b"},
                  Graph::bipartite(src.masked_select(mask), dst.masked_select(mask), layer.graph.num_src(),
                                   layer.graph.num_dst()));
    convs[name] = SAGEConv(layer.get_in_features(), layer.out_features).ptr();
  }
  const auto module = HeteroGraphConv(convs).ptr();
  return {module,
          [=] { return module->forward(graph, TensorsByType{{"a", layer.x}, {"b", layer.x_dst}}).at("b"); }};
}

// Attention written with apply_edges() and edge_softmax().
at::Tensor apply_built_in_functions(const LayerCase& layer) {
  Graph graph = layer.graph;
  const auto [u, v] = expand_as_pair(layer.x.unflatten(1, {layer.head_count, -1}), graph);
  graph.srcdata().set("u", u);
  graph.dstdata().set("v", v);
  apply_edges(graph, fn::u_dot_v("u", "v", "score"));
  apply_edges(graph, fn::u_add_v("u", "v", "sum"));
  graph.edata().set("m", edge_softmax(graph, graph.edata()["score"]) * graph.edata()["sum"]);
  update_all(graph, fn::copy_e("m", "m"), fn::sum("m", "h"));
  return graph.dstdata()["h"].flatten(1);
}

RunnableLayer make_runnable_layer(const LayerCase& layer) {
  if (layer.name == "hetero") return make_hetero_layer(layer);
  if (layer.name == "apply-edges")
    return {std::make_shared<torch::nn::Module>(), [=] { return apply_built_in_functions(layer); }};
  if (layer.name == "lightgcn") {
    const auto model = std::make_shared<Stack>(StackOptions{.model = LayerKind::lightgcn},
                                               StackShape{layer.out_features, 2, layer.out_features});
    return {model, [=] { return model->forward(std::vector(2, layer.graph), layer.x); }};
  }
  const std::shared_ptr<Conv> conv = make_conv(layer);
  const ConvInput x = layer.x_dst.defined() ? ConvInput(layer.x, layer.x_dst) : ConvInput(layer.x);
  return {conv, [=] { return conv->forward(layer.graph, x, layer.edge_weight); }};
}

void run_case(const nlohmann::json& spec) {
  const Path directory = spec["directory"].get<std::string>();
  const int64_t num_src = spec["num_src"];
  const int64_t num_dst = spec["num_dst"];
  const at::Tensor src = read_array(directory / "src", at::kLong);
  const at::Tensor dst = read_array(directory / "dst", at::kLong);
  const bool is_bipartite = spec["kind"] == "bipartite";
  const auto make_graph = [&] {
    if (spec["kind"] == "graph") return Graph::homogeneous(src, dst, num_src);
    return (is_bipartite ? Graph::bipartite : Graph::block)(src, dst, num_src, num_dst);
  };
  Graph graph = make_graph();
  graph.edata().set(fields::kRelation, read_array(directory / "etypes", at::kInt));

  NamedTensors inputs{{"x", read_array(directory / "x", at::kFloat).view({num_src, -1})}};
  if (is_bipartite) inputs["x_dst"] = read_array(directory / "x_dst", at::kFloat).view({num_dst, -1});
  if (spec["weighted"]) inputs["edge_weight"] = read_array(directory / "edge_weight", at::kFloat);
  if (exists(directory / "edge_features"))
    inputs["edge_features"] =
        read_array(directory / "edge_features", at::kFloat).view({graph.num_edges(), -1});
  for (auto& [name, input] : inputs) input = input.detach().requires_grad_(spec["input_gradients"]);
  const at::Tensor grad_output = read_array(directory / "upstream", at::kFloat).view({num_dst, -1});
  if (inputs.contains("edge_features")) graph.edata().set(fields::kEdgeFeatures, inputs["edge_features"]);

  const RunnableLayer layer = make_runnable_layer(
      {spec["layer"], graph, inputs["x"], is_bipartite ? inputs["x_dst"] : at::Tensor(),
       spec["weighted"] ? inputs["edge_weight"] : at::Tensor(), grad_output.size(1), spec["heads"]});
  NamedTensors saved;
  for (const auto& item : layer.module->named_parameters()) {
    if (item.key().ends_with("bias")) item.value().detach().normal_(0, 0.1);
    saved["weight/" + item.key()] = inputs[item.key()] = item.value();
  }

  std::vector<double> seconds;
  for (const Stopwatch total; seconds.size() < spec["passes"] || total.seconds() < spec["seconds"];) {
    for (const auto& [name, input] : inputs) input.mutable_grad().reset();
    const Stopwatch stopwatch;
    saved["result"] = layer.forward();
    saved["result"].backward(grad_output);
    seconds.push_back(stopwatch.seconds());
  }
  for (const auto& [name, input] : inputs) {
    if (input.grad().defined()) saved["gradient/" + name] = input.grad();
  }
  write_tensor_file(directory / "shardsage.safetensors", {saved, {}});
  std::ranges::sort(seconds);
  fmt::println("{}", seconds[(seconds.size() - 1) / 2]);
}

}  // namespace

int main(int argc, char** argv) {
  return run_job(
      [&](const Group&) { run_case(nlohmann::json::parse(read_text(argc == 2 ? argv[1] : "CASE.json"))); });
}
