#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/unsupported.h>

#include <algorithm>
#include <cctype>

namespace shardsage::ingest {

void reject_unsupported_format(const ByteSource& source) {
  const std::string prefix = read_prefix(source, 1024);
  const bool is_pickle = prefix.size() > 2 && prefix[0] == '\x80' && prefix[1] >= 2 && prefix[1] <= 5;
  require(!is_pickle,
          "{} is a Python pickle, and nothing is unpickled; load it in Python and save the arrays with "
          "numpy.savez, or the tables as Parquet",
          source.name);
  std::string text;
  for (const unsigned char c : prefix) {
    if (std::isspace(c) == 0 && c < 0x80) text += static_cast<char>(std::tolower(c));
  }
  const auto contains = [&](std::string_view part) { return text.find(part) != text.npos; };
  const bool is_xml = text.starts_with("<?xml");
  const std::pair<bool, const char*> formats[] = {
      {text.starts_with("<graphml") || (is_xml && contains("<graphml")), "GraphML"},
      {text.starts_with("<gexf") || (is_xml && contains("<gexf")), "GEXF"},
      {is_xml, "XML"},
      {text.starts_with("graph[") || (text.starts_with("creator\"") && contains("graph[")), "GML"},
      {text.starts_with("*vertices") || text.starts_with("*network"), "Pajek"},
      {(text.starts_with("digraph") || text.starts_with("strict") || text.starts_with("graph")) &&
           contains("{") && (contains("->") || contains("--")),
       "Graphviz DOT"},
      {text.starts_with("{\"") || text.starts_with("[{") || text.starts_with("[["), "JSON"},
      {prefix.starts_with("MATLAB "), "MATLAB"},
      {prefix.starts_with("\x89HDF"), "HDF5"},
      {prefix.starts_with("ARROW1"), "Arrow IPC (Feather)"},
      {prefix.starts_with("SQLite format"), "SQLite"},
      {prefix.starts_with("\xd0\xcf\x11\xe0"), "Excel"}};
  for (const auto& [matches, name] : formats) {
    require(
        !matches,
        "{} is in the {} format, which is not supported; export the edges and the nodes as CSV or Parquet "
        "tables, with one row per edge or node",
        source.name, name);
  }
}

}  // namespace shardsage::ingest
