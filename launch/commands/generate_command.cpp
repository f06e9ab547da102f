#include <shardsage/base/error.h>
#include <shardsage/base/index_types.h>
#include <shardsage/ingest/synthetic/generator.h>
#include <shardsage/launch/commands/commands.h>

namespace shardsage {

void add_generate_command(CLI::App& app) {
  struct GenerateCommand {
    Path output_directory;
    GeneratorOptions graph;
    double degree = 2.0 * graph.edge_count / graph.node_count;
  };
  const auto request = std::make_shared<GenerateCommand>();
  GeneratorOptions& graph = request->graph;
  CLI::App& command =
      *app.add_subcommand("generate", "Write a synthetic graph of any size in the native layout");
  command.add_option("DIR", request->output_directory, "The directory to create")->required();
  command.add_option("--nodes", graph.node_count, "Number of nodes")->capture_default_str();
  CLI::Option* edges =
      command.add_option("--edges", graph.edge_count, "Number of edges, before duplicates are merged");
  command.add_option("--degree", request->degree, "The mean degree, instead of --edges")
      ->check(CLI::Range(0.0, 1e6))
      ->capture_default_str()
      ->excludes(edges);
  command.add_option("--features", graph.feature_count, "Number of features per node")->capture_default_str();
  command.add_option("--classes", graph.class_count, "Number of classes")->capture_default_str();
  command.add_option("--seed", graph.seed, "Random seed; the same seed gives the same files")
      ->capture_default_str();
  command.footer(R"(Examples:
  shardsage generate graph
  shardsage generate denser --nodes 50000 --degree 40 --features 100)");
  command.callback([request, edges] {
    GeneratorOptions options = request->graph;
    if (edges->empty())
      options.edge_count = request->degree * std::clamp<int64_t>(options.node_count, 0, kMaxNodes) / 2;
    generate_graph(request->output_directory, options);
    fmt::print("wrote {}: {} nodes, {} edges before repeats merge, {} features, {} classes\n",
               request->output_directory.string(), options.node_count, options.edge_count,
               options.feature_count, options.class_count);
  });
}

}  // namespace shardsage
