// Fills in a schema from the names of a directory's files.
#pragma once

#include <shardsage/ingest/schema/schema.h>

namespace shardsage::ingest {

enum class FileRole {
  ignored,
  unknown,
  edges,
  nodes,
  labels,
  features,
  node_split,
  edge_split,
  negative_edges
};

// `name` is a file, or a directory of part files, at the top level.
FileRole infer_file_role(const std::string& name, const std::string& file_type);

// The schema of one edge table and, if `options` names any file for it, one node type.
Schema make_single_table_schema(const InputOptions& options, const Path& edges);

// The files that `options` names take the place of those that are found.
Schema detect_files(const InputDirectory& directory, const InputOptions& options);

// Whether the directory has a table with the name of a node table or a label table.
bool has_node_table(const InputDirectory& directory);

// Calls ReadTracker::report_unread() for the files of the schema's directory that it does not name.
void report_unread_files(const Schema& schema, Dataset& dataset);

}  // namespace shardsage::ingest
