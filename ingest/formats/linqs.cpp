#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/ingest/tables/node_table.h>
#include <shardsage/ingest/tables/open_table.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {

NodeTable read_linqs_content(const ByteSource& source, const InputOptions& options) {
  const Table table = open_table(source, {.header = false});
  const int label_column = std::ssize(table.columns) - 1;
  require(label_column >= 1, "{} must have an id, the features and a class in each row", table.name);
  NodeTable nodes{.name = table.name};
  CooMatrix features{.name = table.name, .column_count = label_column - 1};
  std::vector<std::string> classes;
  for_each_batch(table, table.list_column_indices(), [&](const RowBatch& rows) {
    add_row_ids(table, rows, 0, nodes.ids);
    for (int column = 1; column < label_column; ++column) {
      for (int64_t row = 0; row < rows.size(); ++row) {
        const std::string_view cell = rows.columns[column][row];
        if (cell == "0") continue;
        const std::optional<float> value = parse_finite(cell);
        if (!value)
          fail("{}: {} is not a finite number", table.format_cell_location(rows.row_numbers[row], column),
               quote_for_message(cell));
        features.add(features.row_count + row, column - 1, *value);
      }
    }
    features.row_count += rows.size();
    classes.insert(classes.end(), rows.columns[label_column].text().begin(),
                   rows.columns[label_column].text().end());
  });
  if (options.feature_columns != std::vector<std::string>{"none"})
    nodes.features = make_sparse_features(features);
  if (options.label_column != "none")
    nodes.labels = parse_text_labels(std::move(classes), {table.name, options.label_kind, options.no_label});
  nodes.applicable_options = {"no-label"};
  nodes.notes = {fmt::format("nodes: {} rows of {} (LINQS: id, features as given, class)", features.row_count,
                             table.name)};
  return nodes;
}

}  // namespace shardsage::ingest
