#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/ingest/store_input.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/graph_summary.h>
#include <shardsage/launch/commands/input_options.h>
#include <shardsage/partition/constraints.h>
#include <shardsage/partition/output/report.h>
#include <shardsage/store/statistics.h>

#include <numeric>

namespace shardsage {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMaxListedLabels = 10;

Json statistics_to_json(const Statistics& statistics) {
  const Manifest& graph = statistics.description;
  const auto to_json_or_null = [](const std::optional<double>& value) {
    return value ? Json(*value) : Json();
  };
  Json counts = Json::array();
  for (size_t i = 0; i < statistics.label_counts.size(); ++i) {
    counts.push_back({{"label", graph.label_names[i]}, {"nodes", statistics.label_counts[i]}});
  }
  return {{"nodes", graph.node_count},
          {"edges", graph.edge_count},
          {"self_loops", graph.self_loop_count},
          {"directed", graph.directed},
          {"weighted", graph.weighted},
          {"features", graph.feature_count},
          {"classes", statistics.label_counts.size()},
          {"label_kind", get_name(graph.label_kind)},
          {"labelled_nodes", statistics.labeled_node_count},
          {"train_nodes", graph.train_node_count},
          {"valid_nodes", graph.valid_node_count},
          {"test_nodes", graph.test_node_count},
          {"degrees",
           {{"min", statistics.degrees.min},
            {"median", statistics.degrees.median},
            {"mean", statistics.degrees.mean},
            {"p99", statistics.degrees.percentile_99},
            {"max", statistics.degrees.max}}},
          {"isolated_nodes", statistics.isolated_node_count},
          {"components", statistics.component_count},
          {"largest_component", statistics.largest_component_size},
          {"class_sizes", counts},
          {"homophily", to_json_or_null(statistics.homophily)},
          {"homophily_by_chance", to_json_or_null(statistics.expected_random_homophily)}};
}

void add_partition_statistics(Json& json, const Store& store) {
  json["parts"] = store.manifest().part_count();
  json["cut_percent"] = store.manifest().compute_cut_percent();
  json["feature_format"] = get_name(store.manifest().feature_format);
  for (const VertexWeight& weight : compute_part_weights(store)) {
    json["part_sizes"].push_back({{"nodes", weight[0]}, {"arcs", weight[1]}, {"train_nodes", weight[2]}});
    for (size_t constraint = kUntypedConstraintCount; constraint < weight.size(); ++constraint) {
      const NodeTypeInfo& type = store.manifest().node_types[constraint - kUntypedConstraintCount];
      json["part_sizes"].back()["node_types"][type.name] = weight[constraint];
    }
  }
}

template <class... Args>
void print_row(std::string_view title, fmt::format_string<Args...> text, Args&&... args) {
  fmt::print("{:<12}{}\n", title, fmt::format(text, std::forward<Args>(args)...));
}

// Prints labels by descending frequency: the first kMaxListedLabels, and the rarest.
void print_label_counts(const Statistics& statistics) {
  const Manifest& graph = statistics.description;
  std::vector<size_t> order(statistics.label_counts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t label) { return statistics.label_counts[label]; });
  for (size_t i = 0; i < order.size(); ++i) {
    if (i == kMaxListedLabels && i + 1 < order.size()) {
      print_row("", "{:>8}  {} more", "...", order.size() - i - 1);
      i = order.size() - 1;
    }
    const int64_t count = statistics.label_counts[order[i]];
    print_row("", "{:7.1f}%  {:?} ({})", 100.0 * count / std::max<int64_t>(statistics.labeled_node_count, 1),
              graph.label_names[order[i]], count);
  }
}

void print_labels(const Statistics& statistics) {
  const Manifest& graph = statistics.description;
  if (graph.label_kind == LabelKind::none) {
    const bool has_other_labels =
        graph.targets.label_kind != LabelKind::none || graph.edge_examples.label_kind != LabelKind::none;
    return print_row("labels", "none{}", has_other_labels ? " on nodes" : "");
  }
  print_row("labels", "{}, on {} nodes", describe_labels(graph.label_kind, graph.label_names),
            statistics.labeled_node_count);
  print_label_counts(statistics);
  print_row("split", "{} train, {} valid, {} test", graph.train_node_count, graph.valid_node_count,
            graph.test_node_count);
  if (!statistics.homophily) return;
  const auto chance = statistics.expected_random_homophily;
  print_row("homophily", "{:.1f}% of neighbours share a label{}", 100 * *statistics.homophily,
            chance ? fmt::format(" ({:.1f}% would by chance)", 100 * *chance) : "");
}

void print_text(const Statistics& statistics, const std::optional<Store>& store) {
  const Manifest& graph = statistics.description;
  const Statistics::Degrees& degrees = statistics.degrees;
  print_row("nodes", "{}, of which {} isolated", graph.node_count, statistics.isolated_node_count);
  print_row("edges", "{} {}{}, and {} self-loops", graph.edge_count,
            graph.directed ? "directed" : "undirected", graph.weighted ? " with weights" : "",
            graph.self_loop_count);
  print_row(graph.directed ? "in-degrees" : "degrees", "{} to {}, median {}, mean {:.1f}, 99th percentile {}",
            degrees.min, degrees.max, degrees.median, degrees.mean, degrees.percentile_99);
  print_row("components", "{}, the largest with {} nodes", statistics.component_count,
            statistics.largest_component_size);
  print_row("features", "{}{}", graph.feature_count,
            store && graph.feature_count > 0 && graph.node_types.size() == 1
                ? fmt::format(", {}", get_name(store->manifest().feature_format))
                : "");
  print_labels(statistics);
  for (const std::string& line : summarize_graph(graph)) fmt::print("{}\n", line);
  if (store) print_row("store", "{}", fmt::join(describe_parts(*store), fmt::format("\n{:12}", "")));
}

// Dense features are validated only when they are read, so this reads all of them.
void check_features(const Features& features, int64_t row_count) {
  if (features.dimension == 0 || features.is_sparse()) return;
  parallel_for(row_count, ceil_div(1 << 16, features.dimension), [&](int64_t begin, int64_t end) {
    std::vector<float> rows((end - begin) * features.dimension);
    features.read_dense(begin, rows);
  });
}

Statistics read_statistics(const InputOptions& input, const std::optional<Store>& store) {
  if (store) {
    store->verify();
    print_notes(store->manifest().notes);
    return compute_statistics(*store);
  }
  const Dataset dataset = read_dataset(input);
  print_notes(dataset.notes);
  check_features(dataset.features, dataset.node_count);
  for (const NodeType& type : dataset.node_types) check_features(type.features, type.node_count);
  check_features(dataset.edge_features, dataset.edges.count);
  return compute_statistics(dataset);
}

void print_schema(const InputOptions& input) {
  require(!open_input_store(input), "--print-schema describes input files, but {} is a store",
          input.data.string());
  fmt::print("{}", describe_schema(input));
}

void print_info(const InputOptions& input, bool prints_json) {
  const std::optional<Store> store = open_input_store(input);
  const Statistics statistics = read_statistics(input, store);
  if (!prints_json) return print_text(statistics, store);
  Json output = statistics_to_json(statistics);
  output.update(summarize_graph_as_json(statistics.description));
  if (store) add_partition_statistics(output, *store);
  fmt::print("{}\n", output.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace

void add_info_command(CLI::App& app) {
  const auto input = std::make_shared<InputOptions>();
  CLI::App& command = *app.add_subcommand("info", "Describe a graph or a store, and validate it");
  add_input_options(command, *input);
  CLI::Option* json = command.add_flag("--json", "Print one JSON object");
  const CLI::Option* schema =
      command
          .add_flag("--print-schema",
                    "Print how the input is read, as a YAML schema that is accepted as DATA")
          ->excludes(json);
  command.footer(R"(Examples:
  shardsage info graph --json
  shardsage info --edges follows.csv --nodes users.parquet --label-column plan)");
  command.callback([input, json, schema] {
    schema->as<bool>() ? print_schema(*input) : print_info(*input, json->as<bool>());
  });
}

}  // namespace shardsage
