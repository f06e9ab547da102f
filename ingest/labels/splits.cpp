#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

constexpr std::array kSplitPattern = {Split::train, Split::valid, Split::train, Split::test, Split::train};

// Stratified 60/20/20 split: the nodes of each class are shuffled and assigned round-robin by kSplitPattern.
std::vector<Split> sample_stratified_split(const Labels& labels, int64_t row_count, uint64_t seed) {
  const bool is_stratified = labels.kind == LabelKind::classes;
  std::vector<std::vector<InputIndex>> strata(is_stratified ? labels.names.size() : 1);
  for (InputIndex row = 0; row < row_count; ++row) {
    if (has_label(labels, row)) strata[is_stratified ? labels.classes[row] : 0].push_back(row);
  }
  std::vector<Split> splits(row_count, Split::none);
  int64_t assigned_count = 0;
  for (const std::vector<InputIndex>& members : strata) {
    if (members.empty()) continue;
    // A class that occurs only in the validation or test split could never be learned.
    if (members.size() == 1) {
      splits[members[0]] = Split::train;
      continue;
    }
    const Permutation order(RandomKey(seed).derive(members[0]), std::ssize(members));
    parallel_for(members.size(), 128, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        splits[members[order(i)]] = kSplitPattern[(assigned_count + i) % kSplitPattern.size()];
    });
    assigned_count += std::ssize(members);
  }
  return splits;
}

// Returns row or column `split_index` of a matrix that holds several splits, or the whole of a 1-D array.
std::vector<int64_t> select_split_values(const NpyArray& array, int64_t node_count, int split_index) {
  std::vector<int64_t> values = array.read_values<int64_t>();
  if (values.empty()) return values;
  const bool by_column =
      array.column_count() == 1 || (array.row_count() == node_count && array.column_count() != node_count);
  const int64_t split_count = by_column ? array.column_count() : array.row_count();
  check_split_index(array.name(), split_index, split_count);
  std::vector<int64_t> selected(values.size() / split_count);
  for (size_t i = 0; i < selected.size(); ++i) {
    selected[i] = values[by_column ? i * split_count + split_index : split_index * selected.size() + i];
  }
  return selected;
}

bool are_mask_values(const std::vector<int64_t>& values, int64_t node_count) {
  return std::ssize(values) == node_count && node_count > 2 &&
         std::ranges::all_of(values, [](int64_t value) { return value == 0 || value == 1; });
}

uint64_t make_edge_key(InputIndex source, InputIndex destination, bool directed) {
  if (!directed && source > destination) std::swap(source, destination);
  return static_cast<uint64_t>(source) << 32 | destination;
}

// Parallel and reversed edges get the same split, since one's label usually reveals the other's.
void sample_labeled_edge_split(Dataset& dataset, uint64_t seed) {
  dataset.edge_splits.resize(dataset.edges.count);
  for_each_edge_range(dataset.edges, [&](int64_t begin, const EdgeRange& range) {
    for (size_t i = 0; i < range.sources.size(); ++i) {
      const std::array<uint64_t, 2> key = {seed,
                                           make_edge_key(range.sources[i], range.destinations[i], false)};
      if (has_label(dataset.edge_labels, begin + i))
        dataset.edge_splits[begin + i] = kSplitPattern[compute_checksum(key) % kSplitPattern.size()];
    }
  });
  add_note(dataset, "edge split: none given, so 60/20/20 of the node pairs at random with {}: {}",
           "split-seed"_option.with_value(std::to_string(seed)), format_split_sizes(dataset.edge_splits));
}

// Without times, a pair is one edge, and it belongs to the last split that lists it.
int64_t count_pairs_in_training_and_held_out(const Dataset& dataset) {
  std::vector<uint64_t> held_out;
  std::vector<uint64_t> repeated;
  for (const bool is_training_pass : {false, true}) {
    for_each_edge_range(dataset.edges, [&](int64_t begin, const EdgeRange& range) {
      for (size_t i = 0; i < range.sources.size(); ++i) {
        const Split split = dataset.edge_splits[begin + i];
        if (split == Split::none || (split == Split::train) != is_training_pass) continue;
        const uint64_t key = make_edge_key(range.sources[i], range.destinations[i], dataset.directed);
        if (!is_training_pass) held_out.push_back(key);
        if (is_training_pass && std::ranges::binary_search(held_out, key)) repeated.push_back(key);
      }
    });
    std::ranges::sort(is_training_pass ? repeated : held_out);
  }
  return std::ranges::unique(repeated).begin() - repeated.begin();
}

void add_edge_split_note(Dataset& dataset) {
  const bool is_one_edge_per_pair = dataset.edge_times.empty() &&
                                    dataset.edge_labels.kind == LabelKind::none &&
                                    dataset.edge_features.dimension == 0 && dataset.edge_types.size() <= 1;
  const int64_t moved_count = is_one_edge_per_pair ? count_pairs_in_training_and_held_out(dataset) : 0;
  add_note(dataset, "edge split: as given: {}{}", format_split_sizes(dataset.edge_splits),
           moved_count == 0 ? ""
                            : fmt::format("; {} training pairs recur in a later split and are moved there "
                                          "(with {} they are separate events)",
                                          moved_count, "time-column"_option));
}

}  // namespace

std::string_view get_split_name(Split split) {
  return std::array{"none", "train", "valid", "test"}[static_cast<int>(split)];
}

std::string format_split_sizes(const std::vector<Split>& splits) {
  return fmt::format("{} train, {} valid, {} test", std::ranges::count(splits, Split::train),
                     std::ranges::count(splits, Split::valid), std::ranges::count(splits, Split::test));
}

std::optional<Split> parse_split(std::string_view cell) {
  const std::string word = normalize_name(cell);
  if (word == "train" || word == "training") return Split::train;
  if (word == "valid" || word == "val" || word == "validation" || word == "dev") return Split::valid;
  if (word == "test" || word == "testing") return Split::test;
  if (is_missing(cell) || word == "none" || word == "unlabeled" || word == "unlabelled") return Split::none;
  return std::nullopt;
}

void assign_split(Dataset& dataset, int64_t input_index, Split split, std::string_view origin) {
  dataset.splits.resize(dataset.node_count, Split::none);
  Split& current = dataset.splits[input_index];
  if (current != Split::none && current != split) {
    fail("{}: node {} is in two splits, {} and {}", origin, format_node_id(dataset, input_index),
         get_split_name(current), get_split_name(split));
  }
  current = split;
}

bool is_mask_array(const NpyArray& array, int64_t node_count) {
  return array.is_bool() ||
         (!array.is_text() && are_mask_values(select_split_values(array, node_count, 0), node_count));
}

void assign_split(Dataset& dataset, const NpyArray& array, Split split, int split_index) {
  dataset.splits.resize(dataset.node_count, Split::none);
  const std::vector<int64_t> values = select_split_values(array, dataset.node_count, split_index);
  require(!array.is_bool() || std::ssize(values) == dataset.node_count,
          "{} is a mask of shape {}, but there are {} nodes", array.name(), array.format_shape(),
          dataset.node_count);
  const bool is_mask = array.is_bool() || are_mask_values(values, dataset.node_count);
  for (int64_t row = 0; row < std::ssize(values); ++row) {
    if (is_mask && values[row] == 0) continue;
    const int64_t input_index = is_mask ? row : values[row];
    require(input_index >= 0 && input_index < dataset.node_count,
            "{}: row {} has node id {}, but the graph has {} nodes (ids 0 to {})", array.name(), row,
            input_index, dataset.node_count, dataset.node_count - 1);
    assign_split(dataset, input_index, split, array.name());
  }
}

void check_split_index(std::string_view origin, int split_index, int64_t split_count) {
  require(split_index >= 0 && split_index < split_count,
          "{} is out of range: {} has {} split{}, indexed from 0",
          "split"_option.with_value(std::to_string(split_index)), origin, split_count,
          split_count == 1 ? "" : "s");
}

void finalize_splits(Dataset& dataset, const InputOptions& options, TimeSplit time_split) {
  const bool has_targets = !dataset.targets.nodes.empty();
  const Labels& labels = has_targets ? dataset.targets.labels : dataset.labels;
  std::vector<Split>& splits = has_targets ? dataset.targets.splits : dataset.splits;
  const int64_t row_count = has_targets ? std::ssize(dataset.targets.nodes) : dataset.node_count;
  const bool splits_edges =
      options.label_kind == LabelKind::none || dataset.edge_labels.kind != LabelKind::none;
  if (labels.kind != LabelKind::none || !dataset.edge_splits.empty())
    dataset.applicable_options.insert("split");
  if (splits_edges ? dataset.edge_splits.empty() : labels.kind != LabelKind::none && splits.empty())
    dataset.applicable_options.insert("split-seed");
  if (!dataset.edge_splits.empty() && !time_split.splits_edges) add_edge_split_note(dataset);
  if (dataset.edge_splits.empty() && dataset.edge_labels.kind != LabelKind::none)
    sample_labeled_edge_split(dataset, options.split_seed);
  if (has_targets || labels.kind == LabelKind::none) dataset.splits.assign(dataset.node_count, Split::none);
  if (labels.kind == LabelKind::none || time_split.splits_examples) return;
  if (splits.empty()) {
    require(options.split == 0 || !options.encoding.is_null(),
            "{} selects among predefined splits, but the input has none; use {} to vary the random split",
            "split"_option.with_value(std::to_string(options.split)), "split-seed"_option);
    splits = sample_stratified_split(labels, row_count, options.split_seed);
    add_note(dataset, "split: none given, so 60/20/20 at random{} with {}: {}",
             labels.kind == LabelKind::classes ? ", stratified," : "",
             "split-seed"_option.with_value(std::to_string(options.split_seed)), format_split_sizes(splits));
    return;
  }
  splits.resize(row_count, Split::none);
  int64_t unlabeled_count = 0;
  for (int64_t row = 0; row < row_count; ++row) {
    if (!has_label(labels, row))
      unlabeled_count += int{std::exchange(splits[row], Split::none) != Split::none};
  }
  add_note(dataset, "split: as given: {}{}", format_split_sizes(splits),
           unlabeled_count == 0
               ? ""
               : fmt::format("; {} more excluded because they have no label", unlabeled_count));
}

void assign_edge_splits(Dataset& dataset, const std::vector<std::pair<Split, EdgeList>>& edges_by_split) {
  struct EdgeAssignment {
    uint64_t edge_key;
    Split split;
    bool is_in_graph = false;
  };
  std::vector<EdgeAssignment> assignments;
  for (const auto& [split, edges] : edges_by_split) {
    for_each_edge_range(edges, [&](int64_t, const EdgeRange& range) {
      for (size_t i = 0; i < range.sources.size(); ++i) {
        assignments.push_back(
            {make_edge_key(range.sources[i], range.destinations[i], dataset.directed), split});
      }
    });
  }
  // An edge listed in several splits is assigned to the last of train, valid and test, so that no held-out
  // edge is used for training.
  std::ranges::sort(assignments, [](EdgeAssignment a, EdgeAssignment b) {
    return std::tie(a.edge_key, b.split) < std::tie(b.edge_key, a.split);
  });
  assignments.erase(std::ranges::unique(assignments, {}, &EdgeAssignment::edge_key).begin(),
                    assignments.end());

  const bool has_train_edges =
      std::ranges::any_of(edges_by_split, [](auto& list) { return list.first == Split::train; });
  dataset.edge_splits.assign(dataset.edges.count, has_train_edges ? Split::none : Split::train);
  for_each_edge_range(dataset.edges, [&](int64_t begin, const EdgeRange& range) {
    for (size_t i = 0; i < range.sources.size(); ++i) {
      const uint64_t edge_key = make_edge_key(range.sources[i], range.destinations[i], dataset.directed);
      const auto assignment = std::ranges::lower_bound(assignments, edge_key, {}, &EdgeAssignment::edge_key);
      if (assignment == assignments.end() || assignment->edge_key != edge_key) continue;
      dataset.edge_splits[begin + i] = assignment->split;
      assignment->is_in_graph = true;
    }
  });

  std::erase_if(assignments, [](EdgeAssignment assignment) { return assignment.is_in_graph; });
  for (const EdgeAssignment assignment : assignments) dataset.edge_splits.push_back(assignment.split);
  EdgeList new_edges{.count = std::ssize(assignments)};
  new_edges.read = [shared_assignments = std::make_shared<std::vector<EdgeAssignment>>(
                        std::move(assignments))](int64_t begin, const EdgeRange& out) {
    for (size_t i = 0; i < out.sources.size(); ++i) {
      out.sources[i] = static_cast<InputIndex>((*shared_assignments)[begin + i].edge_key >> 32);
      out.destinations[i] = static_cast<InputIndex>((*shared_assignments)[begin + i].edge_key);
    }
  };
  dataset.edges = concatenate_edge_lists({dataset.edges, new_edges});
}

}  // namespace shardsage::ingest
