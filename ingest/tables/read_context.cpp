#include <shardsage/ingest/tables/read_context.h>

namespace shardsage::ingest {

nlohmann::json ReadContext::get_saved_encoding(const char* section, const std::string& name) const {
  if (!has_saved_encoding()) return nlohmann::json::object();
  const nlohmann::json& encoding = options().encoding;
  // The encoding of a graph with one node type and one edge table has the keys of both at the top level.
  if (!encoding.contains(section)) return encoding;
  const nlohmann::json& tables = encoding[section];
  if (tables.contains(name)) return tables[name];
  // A node table that is given as an option has no type yet. It is the one that had a file.
  for (const nlohmann::json& table : tables) {
    if (name.empty() && !table.empty()) return table;
  }
  return nlohmann::json::object();
}

Table ReadContext::open_table(TableSchema& entry, OptionName header_option,
                              std::vector<std::string> column_names) const {
  for (const char* role : {"id", "label", "src", "dst"}) {
    if (options().encoding.contains(role)) column_names.push_back(options().encoding.at(role));
  }
  Table table = schema.open_table(entry, header_option, std::move(column_names));
  dataset.applicable_options.emplace(header_option.key);
  if (table.delimiter) dataset.applicable_options.insert({"delimiter", "skip-rows"});
  return table;
}

std::string resolve_column_option(const nlohmann::json& saved, const char* role, const std::string& requested,
                                  const Table& table) {
  if (!requested.empty() || !saved.contains(role)) return requested;
  const std::string name = saved.at(role);
  return std::ranges::count(table.columns, name) == 1 ? name : "";
}

}  // namespace shardsage::ingest
