#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/stopwatch.h>
#include <shardsage/ingest/store_input.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/graph_summary.h>
#include <shardsage/launch/commands/input_options.h>
#include <shardsage/launch/commands/part_list.h>
#include <shardsage/partition/partition.h>
#include <shardsage/store/store_dataset.h>
#include <shardsage/store/store_writer.h>

namespace shardsage {
namespace {

struct PartitionCommand {
  InputOptions input;
  Path store;
  PartitionOptions options{.parts = 0};
  Path assignment;
  int threads = 0;

  IfExists get_existing_file_policy() const { return options.overwrite ? IfExists::replace : IfExists::fail; }
};

// Resolves the positional arguments and runs every check that does not need to read the data.
void validate_partition_command(PartitionCommand& request) {
  // With --edges there is no DATA, so a single positional argument is STORE.
  if (request.store.empty() && !request.input.edges.empty())
    request.store = std::exchange(request.input.data, {});
  require(!request.store.empty(), "STORE is required: shardsage partition DATA STORE --parts K");
  const PartitionOptions& options = request.options;
  if (options.reuse.empty()) {
    require(options.parts > 0, "--parts K is required: it sets the number of parts");
  } else {
    const int64_t parts = Store(options.reuse).manifest().part_count();
    require(options.parts == 0 || options.parts == parts, "--parts is {}, but {} has {}", options.parts,
            options.reuse.string(), parts);
  }
  check_store_path(request.store, options.overwrite);
  std::vector<Path> inputs = request.input.list_paths();
  if (!request.assignment.empty()) {
    inputs.insert(inputs.end(), {request.store, options.reuse});
    check_part_list_path(request.assignment, request.get_existing_file_policy(), inputs);
  }
  // A store may be partitioned again in place, unless conversion to float16 would lose data.
  if (options.float16_features && Store::exists(request.input.data) &&
      Store(request.input.data).manifest().feature_format == FeatureFormat::float32)
    require_no_input_in(request.store, request.input.list_paths());
}

void run_partition(PartitionCommand request) {
  const Stopwatch stopwatch;
  validate_partition_command(request);
  if (request.threads > 0) set_thread_count(request.threads);
  const std::optional<Store> source = open_input_store(request.input);
  // Features that are already rounded to float16 stay so: converting them to float32 would only double their
  // size.
  if (source && source->manifest().feature_format == FeatureFormat::float16)
    request.options.float16_features = true;
  Dataset dataset = source ? read_store(*source) : read_dataset(request.input);
  print_notes(dataset.notes);
  const bool has_features =
      dataset.features.dimension > 0 || std::ranges::any_of(dataset.node_types, [](const NodeType& type) {
        return type.features.dimension > 0;
      });
  require(!request.options.float16_features || has_features,
          "--float16 has no effect: the graph has no features");
  const PartitionReport report = partition(std::move(dataset), request.store, request.options);
  if (!request.assignment.empty())
    write_part_list(Store(request.store), request.assignment, request.get_existing_file_policy());
  const Manifest& manifest = report.manifest;
  fmt::print("wrote {} in {:.1f} s: {} nodes, {} edges, {} features\n", request.store.string(),
             stopwatch.seconds(), manifest.node_count, manifest.edge_count, manifest.feature_count);
  for (const std::string& line : summarize_graph(manifest)) fmt::print("{}\n", line);
  for (const std::string& line : report.lines) fmt::print("{}\n", line);
}

}  // namespace

void add_partition_command(CLI::App& app) {
  const auto request = std::make_shared<PartitionCommand>();
  PartitionOptions& options = request->options;
  CLI::App& command = *app.add_subcommand("partition", "Partition a graph and write it as a store");
  add_input_options(command, request->input);
  command.add_option("STORE", request->store, "The directory to create");
  command
      .add_option("--parts", options.parts,
                  "Number of parts, ideally a multiple of the number of training ranks")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  command.add_option("--reuse", options.reuse,
                     "Reuse the partitioning of this store, which must have the same nodes and edges");
  command.add_flag("--float16", options.float16_features, "Store dense features in half precision");
  command.add_option("--assignment", request->assignment,
                     "Also write each node's part, as .csv, .parquet or .npy");
  command.add_flag("--overwrite", options.overwrite,
                   "Replace the store, and an existing --assignment file, once the new ones are complete");
  command.add_option("--threads", request->threads, "Number of threads (default: all cores)")
      ->check(CLI::Range(1, 4096).description(""));
  command.footer(R"(Examples:
  shardsage partition graph store --parts 4
  shardsage partition --edges follows.csv --nodes users.parquet users-store --parts 8 --float16)");
  command.callback([request] { run_partition(*request); });
}

}  // namespace shardsage
