// Assigns nodes and edges to the training, validation and test splits.
#pragma once

#include <shardsage/ingest/ingest.h>
#include <shardsage/io/npy.h>

#include <array>

namespace shardsage::ingest {

inline constexpr std::array kSplits = {Split::train, Split::valid, Split::test};

std::string_view get_split_name(Split split);
// Returns a summary such as "6 train, 2 valid, 2 test".
std::string format_split_sizes(const std::vector<Split>& splits);
// Accepts train, Validation, val, test and similar spellings. An empty cell is Split::none. Returns nullopt
// for any other text.
std::optional<Split> parse_split(std::string_view cell);

// Throws Error if the node is already in a different split.
void assign_split(Dataset& dataset, int64_t input_index, Split split, std::string_view origin);
// Whether `array` has a flag for each of `node_count` nodes, rather than a list of ids.
bool is_mask_array(const NpyArray& array, int64_t node_count);
// `array` is a list of node ids or a node mask. If it is a matrix of several, `split_index` selects one.
void assign_split(Dataset& dataset, const NpyArray& array, Split split, int split_index);

// Throws Error unless `split_index` is in [0, split_count).
void check_split_index(std::string_view origin, int split_index, int64_t split_count);

// Which splits split_by_time() has made.
struct TimeSplit {
  bool splits_examples = false;
  bool splits_edges = false;
};

// Removes unlabeled nodes or targets from the predefined split, or samples a random split if the input has
// none.
void finalize_splits(Dataset& dataset, const InputOptions& options, TimeSplit time_split = {});

// Assigns the edges in `edges_by_split` to their splits, and appends those that the graph does not contain.
void assign_edge_splits(Dataset& dataset, const std::vector<std::pair<Split, EdgeList>>& edges_by_split);

}  // namespace shardsage::ingest
