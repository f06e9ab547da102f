#include "support/graphs.h"

#include <shardsage/base/random.h>

#include <algorithm>
#include <array>

namespace shardsage::test {
namespace {

SparseMatrix to_sparse_matrix(const GraphSpec& spec) {
  SparseMatrix matrix{{.indptr = {0}}};
  for (int64_t row = 0; row < spec.node_count; ++row) {
    for (int32_t column = 0; column < spec.feature_dimension; ++column) {
      const float value = spec.features[row * spec.feature_dimension + column];
      if (value == 0) continue;
      matrix.indices.push_back(column);
      matrix.values.push_back(value);
    }
    matrix.indptr.push_back(std::ssize(matrix.values));
  }
  return matrix;
}

Labels make_class_labels(const std::vector<int32_t>& classes) {
  if (classes.empty()) return {};
  Labels labels{.kind = LabelKind::classes, .classes = classes};
  for (int i = 0, max_class = std::ranges::max(classes); i <= max_class; ++i)
    labels.names.push_back(std::to_string(i));
  return labels;
}

NodeNames pack_node_names(const std::vector<std::string>& names) {
  if (names.empty()) return {};
  NodeNames result{.indptr = {0}};
  for (const std::string& name : names) result.indptr.push_back(std::ssize(result.bytes += name));
  return result;
}

void add_node(GraphSpec& spec, const RandomGraphOptions& options, int class_id, RandomKey key) {
  const bool is_labeled = key.derive(0).uniform_int(10) != 0;
  constexpr std::array kSplits = {Split::train, Split::train, Split::train, Split::valid, Split::test};
  spec.classes.push_back(is_labeled ? class_id : -1);
  spec.splits.push_back(is_labeled ? kSplits[key.derive(1).uniform_int(kSplits.size())] : Split::none);
  for (int64_t column = 0; column < options.feature_dimension; ++column) {
    const bool is_zero = options.sparse && key.derive(2).derive(column).uniform_int(20) != 0;
    const double signal = column % options.class_count == class_id ? 1 : 0;
    spec.features.push_back(is_zero ? 0 : signal + 2 * key.derive(3).derive(column).uniform_real() - 1);
  }
}

class TypedGraphGenerator {
 public:
  explicit TypedGraphGenerator(const TypedGraphOptions& options)
      : options_(options),
        key_(options.seed),
        users_{0, options.user_count},
        items_(options.typed ? NodeRange{options.user_count, options.item_count} : users_),
        tags_{options.user_count + options.item_count, options.tag_count} {}

  Dataset generate() && {
    dataset_.directed = options_.directed;
    add_nodes();
    add_edges(0, users_, items_, options_.edge_count);
    if (options_.typed) {
      dataset_.edge_types = {{"rates", 0, 1}, {"tagged", 1, 2, false}, {"follows", 0, 0, false}};
      add_edges(1, items_, tags_, options_.edge_count / 4);
      add_edges(2, users_, users_, options_.edge_count / 4);
    }
    dataset_.edges = to_edge_list(std::move(edges_), std::move(weights_));
    if (options_.edge_features) dataset_.edge_features = to_dense_features(3, std::move(edge_features_));
    dataset_.edge_labels = make_class_labels(edge_classes_);
    if (has_times()) dataset_.valid_from = kValidFrom;
    options_.target_count > 0 ? add_targets() : add_node_labels();
    dataset_.valid_negative_edges = sample_negative_edges(key_.derive(4));
    dataset_.test_negative_edges = sample_negative_edges(key_.derive(5));
    return std::move(dataset_);
  }

 private:
  struct NodeRange {
    int64_t first;
    int64_t count;
  };

  bool has_times() const { return options_.edge_times || options_.node_times; }
  static Time sample_time(RandomKey key, int64_t day_count) {
    return (1 + key.uniform_int(day_count)) * kDay;
  }

  static Split choose_split(Time time, RandomKey key) {
    if (time != kNoTime)
      return time < kValidFrom ? Split::train : time < kTestFrom ? Split::valid : Split::test;
    constexpr std::array kSplits = {Split::train, Split::train, Split::train, Split::valid, Split::test};
    return kSplits[key.uniform_int(kSplits.size())];
  }

  Features make_features(int64_t node_count, int64_t dimension, bool sparse) const {
    return to_dataset(make_random_graph({.node_count = node_count,
                                         .edge_count = 0,
                                         .feature_dimension = dimension,
                                         .class_count = options_.class_count,
                                         .sparse = sparse,
                                         .seed = key_.derive(0).derive(dimension).bits()}))
        .features;
  }

  void add_nodes() {
    if (options_.typed) {
      dataset_.node_count = tags_.first + tags_.count;
      dataset_.node_types = {{"user", users_.count, make_features(users_.count, 8, false)},
                             {"item", items_.count, make_features(items_.count, 64, true), true},
                             {"tag", tags_.count}};
      std::vector<std::string> names;
      names.reserve(dataset_.node_count);
      for (int64_t i = 0; i < users_.count; ++i) names.push_back("u" + std::to_string(i));
      for (int64_t i = 0; i < items_.count; ++i) names.push_back(std::to_string(1000 + i));
      for (int64_t i = 0; i < tags_.count; ++i) names.push_back("t" + std::to_string(i));
      dataset_.names = pack_node_names(names);
    } else {
      dataset_.node_count = users_.count;
      dataset_.features = make_features(users_.count, 8, false);
    }
    dataset_.splits.resize(dataset_.node_count);
    if (!options_.node_times) return;
    dataset_.node_times.assign(dataset_.node_count, kNoTime);
    for (int64_t node = items_.first; node < items_.first + items_.count; ++node)
      dataset_.node_times[node] = sample_time(key_.derive(6).derive(node), kDayCount / 2);
  }

  void add_edges(uint16_t edge_type, NodeRange sources, NodeRange destinations, int64_t edge_count) {
    const int class_count = options_.class_count;
    for (int64_t edge = 0; edge < edge_count; ++edge) {
      const RandomKey key = key_.derive(1).derive(edge_type).derive(edge);
      const int64_t source = key.derive(0).uniform_int(sources.count);
      int64_t destination = destinations.count * key.derive(1).uniform_real() * key.derive(2).uniform_real();
      const int64_t same_class = destination - destination % class_count + source % class_count;
      if (key.derive(3).uniform_int(4) != 0 && same_class < destinations.count) destination = same_class;
      edges_.emplace_back(sources.first + source, destinations.first + destination);
      if (options_.typed) dataset_.edge_type_indices.push_back(edge_type);
      if (options_.weighted) weights_.push_back(0.25F * (1 + key.derive(4).uniform_int(8)));
      add_edge_columns(edge_type == 0, destination == same_class, key.derive(5));
    }
  }

  void add_edge_columns(bool has_columns, bool is_same_class, RandomKey key) {
    const Time time = has_columns && options_.edge_times ? sample_time(key.derive(0), kDayCount) : kNoTime;
    if (options_.edge_times) dataset_.edge_times.push_back(time);
    if (options_.edge_labels) edge_classes_.push_back(has_columns ? int{is_same_class} : -1);
    if (options_.edge_splits || options_.edge_times || options_.edge_labels)
      dataset_.edge_splits.push_back(has_columns ? choose_split(time, key.derive(1)) : Split::train);
    for (int column = 0; options_.edge_features && column < 3; ++column) {
      const double signal = column == 0 && is_same_class ? 1 : 0;
      edge_features_.push_back(has_columns ? signal + 2 * key.derive(2).derive(column).uniform_real() - 1
                                           : 0);
    }
  }

  void add_node_labels() {
    std::vector<int32_t> classes(dataset_.node_count, -1);
    for (int64_t user = 0; user < users_.count; ++user) {
      classes[user] = user % options_.class_count;
      dataset_.splits[user] = choose_split(kNoTime, key_.derive(2).derive(user));
    }
    dataset_.labels = make_class_labels(classes);
  }

  void add_targets() {
    Targets& targets = dataset_.targets;
    std::vector<int32_t> classes;
    for (int64_t target = 0; target < options_.target_count; ++target) {
      const RandomKey key = key_.derive(3).derive(target);
      const Time time = has_times() ? sample_time(key.derive(0), kDayCount) : kNoTime;
      targets.nodes.emplace_back(key.derive(1).uniform_int(users_.count));
      if (has_times()) targets.times.push_back(time);
      targets.splits.push_back(choose_split(time, key.derive(2)));
      classes.push_back(targets.nodes.back() % options_.class_count);
    }
    targets.labels = make_class_labels(classes);
  }

  NegativeEdges sample_negative_edges(RandomKey key) const {
    NegativeEdges edges;
    for (int64_t edge = 0; edge < options_.negative_edge_count; ++edge) {
      edges.sources.emplace_back(key.derive(edge).derive(0).uniform_int(users_.count));
      edges.destinations.emplace_back(items_.first + key.derive(edge).derive(1).uniform_int(items_.count));
    }
    return edges;
  }

  TypedGraphOptions options_;
  RandomKey key_;
  NodeRange users_;
  NodeRange items_;
  NodeRange tags_;
  EdgePairs edges_;
  std::vector<float> weights_;
  std::vector<float> edge_features_;
  std::vector<int32_t> edge_classes_;
  Dataset dataset_;
};

}  // namespace

EdgeList to_edge_list(EdgePairs edges, std::vector<float> weights) {
  EdgeList list{.count = std::ssize(edges), .weighted = !weights.empty()};
  list.read = [edges = std::move(edges), weights = std::move(weights)](int64_t first, const EdgeRange& out) {
    for (size_t i = 0; i < out.sources.size(); ++i) {
      std::tie(out.sources[i], out.destinations[i]) = edges[first + i];
      if (!out.weights.empty()) out.weights[i] = weights[first + i];
    }
  };
  return list;
}

EdgePairs read_edge_pairs(const EdgeList& edges) {
  std::vector<InputIndex> sources(edges.count);
  std::vector<InputIndex> destinations(edges.count);
  edges.read(0, {sources, destinations});
  EdgePairs pairs(edges.count);
  for (int64_t edge = 0; edge < edges.count; ++edge) pairs[edge] = {sources[edge], destinations[edge]};
  return pairs;
}

Features to_dense_features(int64_t dimension, std::vector<float> values) {
  return {.dimension = dimension,
          .read_dense = [dimension, values = std::move(values)](int64_t first, std::span<float> out) {
            std::copy_n(values.begin() + first * dimension, out.size(), out.begin());
          }};
}

std::vector<float> read_feature_rows(const Features& features, int64_t row_count) {
  std::vector<float> values(row_count * features.dimension);
  if (!features.is_sparse()) {
    if (!values.empty()) features.read_dense(0, values);
    return values;
  }
  const SparseMatrix& matrix = features.sparse;
  for (int64_t row = 0; row < row_count; ++row) {
    for (int64_t entry = matrix.indptr[row]; entry < matrix.indptr[row + 1]; ++entry)
      values[row * features.dimension + matrix.indices[entry]] = matrix.values[entry];
  }
  return values;
}

Dataset to_dataset(GraphSpec spec) {
  Dataset dataset{
      .node_count = spec.node_count,
      .directed = spec.directed,
      .edges = to_edge_list(std::move(spec.edges), std::move(spec.weights)),
      .features = spec.sparse
                      ? Features{.dimension = spec.feature_dimension, .sparse = to_sparse_matrix(spec)}
                      : to_dense_features(spec.feature_dimension, std::move(spec.features)),
      .labels = spec.label_kind == LabelKind::classes
                    ? make_class_labels(spec.classes)
                    : Labels{.kind = spec.label_kind, .names = {"y"}, .values = spec.label_values},
      .splits = spec.splits,
      .names = pack_node_names(spec.names)};
  dataset.splits.resize(spec.node_count);
  return dataset;
}

Dataset make_typed_graph(const TypedGraphOptions& options) { return TypedGraphGenerator(options).generate(); }

GraphSpec make_random_graph(const RandomGraphOptions& options) {
  const RandomKey key(options.seed);
  GraphSpec spec{.node_count = options.node_count,
                 .directed = options.directed,
                 .feature_dimension = options.feature_dimension,
                 .sparse = options.sparse};
  for (int64_t node = 0; node < options.node_count; ++node) {
    add_node(spec, options, node % options.class_count, key.derive(0).derive(node));
  }
  for (int64_t edge = 0; edge < options.edge_count; ++edge) {
    const RandomKey edge_key = key.derive(1).derive(edge);
    const int32_t source =
        options.node_count * edge_key.derive(0).uniform_real() * edge_key.derive(1).uniform_real();
    InputIndex destination = edge_key.derive(2).uniform_int(options.node_count);
    const InputIndex same_class =
        destination - destination % options.class_count + source % options.class_count;
    if (edge_key.derive(3).uniform_int(4) != 0 && same_class < options.node_count) destination = same_class;
    spec.edges.emplace_back(source, destination);
    if (options.weighted) spec.weights.push_back(0.25F * (1 + edge_key.derive(4).uniform_int(8)));
  }
  return spec;
}

}  // namespace shardsage::test
