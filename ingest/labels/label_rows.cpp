#include <shardsage/ingest/labels/label_rows.h>
#include <shardsage/ingest/labels/labels.h>

namespace shardsage::ingest {

Labels select_label_rows(const Labels& labels, std::span<const InputIndex> rows) {
  const int64_t column_count = std::ssize(labels.names);
  Labels selected = pad_labels({labels.kind, labels.names}, 0, std::ssize(rows));
  for (size_t i = 0; i < rows.size() && labels.kind != LabelKind::none; ++i) {
    if (rows[i] < 0) continue;
    if (labels.kind == LabelKind::classes) {
      selected.classes[i] = labels.classes[rows[i]];
    } else {
      std::copy_n(&labels.values[rows[i] * column_count], column_count, &selected.values[i * column_count]);
    }
  }
  return selected;
}

Labels pad_labels(Labels labels, int64_t first_row, int64_t row_count) {
  if (labels.kind == LabelKind::classes) {
    labels.classes.insert(labels.classes.begin(), first_row, -1);
    labels.classes.resize(row_count, -1);
    return labels;
  }
  check_label_matrix_size(row_count, std::ssize(labels.names), {"the graph"});
  labels.values.insert(labels.values.begin(), first_row * labels.names.size(), kMissingLabel);
  labels.values.resize(row_count * labels.names.size(), kMissingLabel);
  return labels;
}

}  // namespace shardsage::ingest
