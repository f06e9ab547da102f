// Matrix Market's coordinate format: the entry at (i, j) is an edge from i to j, and ids start at 1.
#include <shardsage/base/parallel.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/edge_spool.h>
#include <shardsage/ingest/tables/id_table.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/text.h>

namespace shardsage::ingest {
namespace {

struct Banner {
  bool has_values = false;
  bool symmetric = false;
};

Banner read_banner(const ByteSource& source) {
  const std::string start = read_prefix(transcode_to_utf8(open_decompressed(source)), 256);
  const std::string_view line = std::string_view(start).substr(0, start.find_first_of("\r\n"));
  std::vector<std::string> words;
  for (const std::string_view word : split(line, " \t%")) words.push_back(normalize_name(word));
  require(words.size() == 5 && words[0] == "matrixmarket",
          "{} does not start with a %%MatrixMarket line of five words; if it is an edge list, give it the "
          "extension .txt",
          source.name);
  const bool is_numeric =
      words[3] == "real" || words[3] == "double" || words[3] == "integer" || words[3] == "unsignedinteger";
  require(words[2] == "coordinate" && (is_numeric || words[3] == "pattern") &&
              (words[4] == "general" || words[4] == "symmetric"),
          "{} is {}; expected the format coordinate, the field real, integer or pattern, and the symmetry "
          "general or symmetric",
          source.name, quote_for_message(line));
  return {is_numeric, words[4] == "symmetric"};
}

struct MatrixMarketChunk {
  int64_t entry_count = 0;
  // The edge endpoints, interleaved: source, destination, source, ...
  std::vector<InputIndex> endpoints;
  std::vector<float> values;
};

MatrixMarketChunk parse_matrix_chunk(NumericLineReader lines, int64_t node_count, bool has_values,
                                     bool add_reverse_edges) {
  MatrixMarketChunk chunk;
  for (; lines.next_nonempty_line(); ++chunk.entry_count) {
    const auto row = static_cast<InputIndex>(lines.read_integer("the row", 1, node_count) - 1);
    const auto column = static_cast<InputIndex>(lines.read_integer("the column", 1, node_count) - 1);
    const float value = has_values ? lines.read_float("the value") : 0;
    if (!lines.is_at_line_end())
      fail("{} has too many values for an entry of this matrix", lines.format_location());
    const auto add_edge = [&](InputIndex source, InputIndex destination) {
      chunk.endpoints.push_back(source);
      chunk.endpoints.push_back(destination);
      if (has_values) chunk.values.push_back(value);
    };
    add_edge(row, column);
    if (add_reverse_edges && row != column) add_edge(column, row);
  }
  return chunk;
}

}  // namespace

Dataset read_matrix_market(const ByteSource& source, bool directed) {
  const Banner banner = read_banner(source);
  NumericLineReader lines(source);
  require(lines.next_nonempty_line(), "{} is truncated before its size line", source.name);
  Dataset dataset{.node_count = lines.read_integer("the number of rows", 0, kMaxNodes)};
  const int64_t column_count = lines.read_integer("the number of columns", 0, kMaxNodes);
  require(!lines.is_at_line_end(),
          "{} is an entry, so the size line (rows, columns and entries) is missing or commented out",
          lines.format_location());
  require(column_count == dataset.node_count, "{} is {} by {}, but an adjacency matrix must be square{}",
          source.name, dataset.node_count, column_count,
          banner.has_values
              ? "; if those numbers are the first entry, the size line is missing or commented out"
              : "");
  const int64_t declared_count = lines.read_integer("the number of entries", 0, lines.max_token_count() / 2);
  check_node_count(source.name, dataset.node_count, declared_count);

  EdgeSpool spool;
  int64_t parsed_count = 0;
  for (std::vector<NumericLineReader> chunks; !(chunks = lines.read_chunks()).empty();) {
    std::vector<MatrixMarketChunk> parsed(chunks.size());
    parallel_tasks(chunks.size(), [&](int64_t i) {
      parsed[i] =
          parse_matrix_chunk(chunks[i], dataset.node_count, banner.has_values, banner.symmetric && directed);
    });
    for (size_t i = 0; i < chunks.size(); ++i) {
      if (parsed_count + parsed[i].entry_count > declared_count) {
        for (; parsed_count <= declared_count; ++parsed_count) chunks[i].next_nonempty_line();
        fail("{} exceeds the {} entries that the file declares", chunks[i].format_location(), declared_count);
      }
      spool.add(parsed[i].endpoints, parsed[i].values);
      parsed_count += parsed[i].entry_count;
    }
  }
  require(parsed_count == declared_count, "{} is truncated: it has {} of its {} entries", source.name,
          parsed_count, declared_count);
  dataset.edges = spool.finish(source.name, dataset.node_count);
  dataset.names = make_sequential_ids(1, dataset.node_count);
  add_note(dataset, "edges: {} entries of {} (Matrix Market, {}, one-based ids{})", declared_count,
           source.name, banner.symmetric ? "symmetric" : "general",
           banner.has_values ? ", values as weights" : "");
  return dataset;
}

}  // namespace shardsage::ingest
