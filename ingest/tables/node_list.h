// Reads lists of nodes or node pairs, given as the user's ids, from a text file, a table or a .npy array.
#pragma once

#include <shardsage/base/file.h>
#include <shardsage/store/dataset.h>

#include <array>
#include <map>

namespace shardsage {

struct InputIndexRange {
  int64_t begin = 0;
  int64_t end = kMaxNodes;
};

// Column names or numbers, as in InputOptions.
struct NodeListColumns {
  // The columns that the user requested, which must exist: one for a node list, and two for node pairs.
  std::array<std::string, 2> requested;
  // The column names of the model's training data. They are used if `requested` is empty and the table has
  // them.
  std::array<std::string, 2> preferred;
  // "yes", "no", or empty to detect the header from the table.
  std::string header;
  // The input indices [begin, end) of the node type of each column. By default, all nodes.
  std::array<InputIndexRange, 2> types;
  // The column of times: a name, "none", or empty to detect it.
  std::string time_column = "none";
  std::string date_format;
  // If set, an id that is not in the graph gets the input index -1. Otherwise it is an error.
  bool allow_unknown_ids = false;
};

struct NodeList {
  // The rows, in the file's order and with its duplicates. The second vector is empty unless they are pairs.
  std::array<std::vector<InputIndex>, 2> nodes;
  // Empty if the file has no column of times.
  std::vector<Time> times;
  // The id of each -1 in `nodes`, by row.
  std::array<std::map<int64_t, std::string>, 2> unknown_ids;
};

// Reads `column_count` columns of ids, which is 1 or 2. If `names` is empty, the ids are 0 to node_count - 1.
NodeList read_node_rows(const Path& path, const NodeNames& names, int64_t node_count, int column_count,
                        const NodeListColumns& columns = {});

}  // namespace shardsage
