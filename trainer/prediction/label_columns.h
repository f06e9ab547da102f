// The columns of a prediction table that hold predicted labels, of nodes or of edges.
#pragma once

#include <shardsage/io/table_writer.h>
#include <shardsage/trainer/run/model_metadata.h>

namespace shardsage {

// One of: the class and its probability; the labels and the probability of each; the regression values.
std::vector<ColumnSpec> make_label_columns(const ModelMetadata& metadata);

// Converts a chunk of outputs, on any device, to the input of make_label_values(), which has few columns even
// if there are many classes. Regression values are converted to the labels' units, and multi-label logits are
// unchanged.
at::Tensor reduce_label_outputs(const ModelMetadata& metadata, const at::Tensor& outputs);

// `reduced` must be on the host.
std::vector<ColumnValues> make_label_values(const ModelMetadata& metadata, const at::Tensor& reduced);

ColumnValues make_real_values(const at::Tensor& column);
// Appends each column of the float32 `matrix` to `columns`.
void append_real_values(std::vector<ColumnValues>& columns, const at::Tensor& matrix);

}  // namespace shardsage
