#include <fmt/format.h>
#include <shardsage/ingest/synthetic/generator.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/trainer/train.h>

namespace shardsage {
namespace {

// The demo never overwrites files: each run gets a new directory.
Path find_unused_directory() {
  Path directory = "shardsage-demo";
  for (int suffix = 2; exists(directory); ++suffix) directory = fmt::format("shardsage-demo-{}", suffix);
  return directory;
}

void run_demo(const Group& group, const std::string& program) {
  const Path directory = group.broadcast(find_unused_directory().string());
  const TrainOptions options{.input = {.data = directory / "graph"}, .out = directory / "run", .epochs = 8};
  if (group.rank() == 0) {
    fmt::println(stderr, "Generating a graph in {}, to partition and train on with {} ranks",
                 options.input.data.string(), group.size());
    create_directory(directory);
    generate_graph(options.input.data, {});
  }
  const nlohmann::json summary = train(group, options);
  if (group.rank() > 0) return;
  fmt::println("test accuracy {:.4f}", summary["test"]["accuracy"].get<double>());
  fmt::println("\nTry next:\n  {} predict {} --out {}", program, options.out.string(),
               (directory / "labels.csv").string());
}

}  // namespace

void add_demo_command(CLI::App& app, Invocation& invocation) {
  CLI::App* command =
      app.add_subcommand("demo", "Generate a small graph, partition it and train on two ranks");
  command->footer("Example:\n  shardsage demo");
  command->callback([&invocation] {
    const Path program = std::filesystem::read_symlink("/proc/self/exe");
    const std::string relative_path = program.lexically_proximate(std::filesystem::current_path());
    invocation.status = launch({.ranks = 2}, invocation.arguments, [&](const Group& group) {
      run_demo(group, relative_path.starts_with("..") ? program.string() : "./" + relative_path);
    });
  });
}

}  // namespace shardsage
