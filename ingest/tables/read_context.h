// What the readers of a schema's tables share.
#pragma once

#include <shardsage/ingest/schema/schema.h>

namespace shardsage::ingest {

// The version of Dataset::encoding. One without the key "version" has no types, times or edge columns.
inline constexpr int kEncodingVersion = 2;

struct ReadContext {
  Schema& schema;
  // Receives the notes and the applicable options.
  Dataset& dataset;

  const InputOptions& options() const { return schema.options; }
  // Whether the input is new data for a trained model, whose encoding replaces detection.
  bool has_saved_encoding() const { return !options().encoding.is_null(); }
  // The part of the saved encoding for a table in `section`, which is "nodes" or "edges".
  nlohmann::json get_saved_encoding(const char* section, const std::string& name) const;
  // Opens a table with Schema::open_table(). The names of its saved roles help to find the header.
  Table open_table(TableSchema& entry, OptionName header_option, std::vector<std::string> column_names) const;
};

// Returns `requested` if it is not empty. Otherwise returns the column that had `role` in the training data,
// if `table` has it, or else "".
std::string resolve_column_option(const nlohmann::json& saved, const char* role, const std::string& requested,
                                  const Table& table);

}  // namespace shardsage::ingest
