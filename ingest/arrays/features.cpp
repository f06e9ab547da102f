#include <shardsage/ingest/arrays/features.h>
#include <shardsage/ingest/arrays/sparse.h>

namespace shardsage::ingest {
namespace {

void add_sparse_row(const SparseMatrix& source, int64_t source_row, int64_t row, CooMatrix& matrix) {
  for (int64_t i = source.indptr[source_row]; i < source.indptr[source_row + 1]; ++i) {
    matrix.add(row, matrix.column_count + source.indices[i], source.values[i]);
  }
}

// Appends `features` as additional columns of `matrix`.
void append_feature_columns(const Features& features, CooMatrix& matrix) {
  std::vector<float> dense(features.dimension);
  for (int64_t row = 0; row < matrix.row_count; ++row) {
    if (features.is_sparse()) {
      add_sparse_row(features.sparse, row, row, matrix);
      continue;
    }
    features.read_dense(row, dense);
    for (int64_t column = 0; column < features.dimension; ++column) {
      if (dense[column] != 0) matrix.add(row, matrix.column_count + column, dense[column]);
    }
  }
  matrix.column_count += features.dimension;
}

}  // namespace

Features select_feature_rows(Features features, std::vector<InputIndex> rows) {
  const int64_t dimension = features.dimension;
  if (dimension == 0) return features;
  if (features.is_sparse()) {
    CooMatrix matrix{.name = "the features", .row_count = std::ssize(rows)};
    for (int64_t row = 0; row < matrix.row_count; ++row) {
      if (rows[row] >= 0) add_sparse_row(features.sparse, rows[row], row, matrix);
    }
    matrix.column_count = dimension;
    return make_sparse_features(matrix);
  }
  features.read_dense = [dimension, read = std::move(features.read_dense),
                         shared_rows = std::make_shared<std::vector<InputIndex>>(std::move(rows))](
                            int64_t first_row, std::span<float> out) {
    const std::span requested_rows = std::span(*shared_rows).subspan(first_row, out.size() / dimension);
    for (size_t begin = 0, end = 1; begin < requested_rows.size(); begin = end++) {
      if (requested_rows[begin] < 0) {
        std::ranges::fill(out.subspan(begin * dimension, dimension), 0.0F);
        continue;
      }
      while (end < requested_rows.size() && requested_rows[end] == requested_rows[end - 1] + 1) ++end;
      read(requested_rows[begin], out.subspan(begin * dimension, (end - begin) * dimension));
    }
  };
  return features;
}

Features concatenate_features(Features left, Features right, int64_t row_count) {
  if (left.dimension == 0) return right;
  if (right.dimension == 0) return left;
  if (left.is_sparse() || right.is_sparse()) {
    CooMatrix matrix{.name = "the features", .row_count = row_count};
    append_feature_columns(left, matrix);
    append_feature_columns(right, matrix);
    return make_sparse_features(matrix);
  }
  const int64_t dimension = left.dimension + right.dimension;
  const auto read = [dimension, operands = std::array{std::move(left), std::move(right)}](
                        int64_t first_row, std::span<float> out) {
    const int64_t chunk_row_count = std::ssize(out) / dimension;
    int64_t column = 0;
    for (const Features& operand : operands) {
      std::vector<float> values(chunk_row_count * operand.dimension);
      operand.read_dense(first_row, values);
      for (int64_t row = 0; row < chunk_row_count; ++row) {
        std::copy_n(&values[row * operand.dimension], operand.dimension, &out[row * dimension + column]);
      }
      column += operand.dimension;
    }
  };
  return {.dimension = dimension, .read_dense = read};
}

}  // namespace shardsage::ingest
