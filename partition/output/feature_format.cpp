#include <shardsage/base/parallel.h>
#include <shardsage/base/random.h>
#include <shardsage/partition/output/feature_format.h>

#include <memory>
#include <numeric>

namespace shardsage {
namespace {

constexpr int64_t kMinSparseDimension = 32;
constexpr double kMaxSparseDensity = 0.1;
constexpr int64_t kSampledRows = 256;
constexpr int64_t kValuesPerRead = 1 << 16;

int64_t count_nonzeros(std::span<const float> values) {
  return std::ssize(values) - std::ranges::count(values, 0.0F);
}

bool is_below_max_density(int64_t nonzero_count, int64_t row_count, int64_t dimension) {
  return nonzero_count < kMaxSparseDensity * row_count * dimension;
}

// Tests a sample of kSampledRows rows, so that clearly dense features are not scanned in full.
bool is_sample_dense(const Features& features, int64_t node_count) {
  const int64_t row_count = std::min(node_count, kSampledRows);
  const Permutation shuffled(RandomKey(0), node_count);
  std::vector<float> row(features.dimension);
  int64_t nonzero_count = 0;
  for (int64_t i = 0; i < row_count; ++i) {
    features.read_dense(shuffled(i), row);
    nonzero_count += count_nonzeros(row);
  }
  return !is_below_max_density(nonzero_count / 3, row_count, features.dimension);
}

template <class Visit>
void for_each_row(const Features& features, int64_t node_count, const Visit& visit) {
  parallel_for(node_count, ceil_div(kValuesPerRead, features.dimension), [&](int64_t begin, int64_t end) {
    std::vector<float> rows((end - begin) * features.dimension);
    features.read_dense(begin, rows);
    for (int64_t row = begin; row < end; ++row) {
      visit(row, std::span(rows).subspan((row - begin) * features.dimension, features.dimension));
    }
  });
}

Features try_convert_to_sparse(Features dense, int64_t node_count) {
  if (dense.dimension < kMinSparseDimension || is_sample_dense(dense, node_count)) return dense;
  SparseMatrix matrix{{.indptr = std::vector<int64_t>(node_count + 1)}};
  for_each_row(dense, node_count,
               [&](int64_t row, auto values) { matrix.indptr[row + 1] = count_nonzeros(values); });
  std::partial_sum(matrix.indptr.begin(), matrix.indptr.end(), matrix.indptr.begin());
  if (!is_below_max_density(matrix.indptr.back(), node_count, dense.dimension)) return dense;
  matrix.indices.resize(matrix.indptr.back());
  matrix.values.resize(matrix.indptr.back());
  for_each_row(dense, node_count, [&](int64_t row, auto values) {
    for (int64_t column = 0, position = matrix.indptr[row]; column < dense.dimension; ++column) {
      if (values[column] == 0) continue;
      matrix.indices[position] = column;
      matrix.values[position++] = values[column];
    }
  });
  return {.dimension = dense.dimension, .sparse = std::move(matrix)};
}

void drop_zeros(SparseMatrix& matrix) {
  int64_t kept_count = 0;
  int64_t position = 0;
  for (int64_t& end : matrix.indptr) {
    for (; position < end; ++position) {
      matrix.indices[kept_count] = matrix.indices[position];
      matrix.values[kept_count] = matrix.values[position];
      kept_count += matrix.values[position] != 0;
    }
    end = kept_count;
  }
  matrix.indices.resize(kept_count);
  matrix.values.resize(kept_count);
}

Features convert_to_dense(Features features) {
  const int64_t dimension = features.dimension;
  const auto matrix = std::make_shared<const SparseMatrix>(std::move(features.sparse));
  return {.dimension = dimension, .read_dense = [matrix, dimension](int64_t row, std::span<float> out) {
            std::ranges::fill(out, 0.0F);
            for (; !out.empty(); out = out.subspan(dimension), ++row) {
              for (int64_t position = matrix->indptr[row]; position < matrix->indptr[row + 1]; ++position) {
                out[matrix->indices[position]] = matrix->values[position];
              }
            }
          }};
}

}  // namespace

Features choose_feature_format(Features features, int64_t node_count) {
  if (features.dimension == 0) return {};
  if (!features.is_sparse()) return try_convert_to_sparse(std::move(features), node_count);
  drop_zeros(features.sparse);
  if (features.dimension >= kMinSparseDimension &&
      is_below_max_density(features.sparse.indptr.back(), node_count, features.dimension)) {
    return features;
  }
  return convert_to_dense(std::move(features));
}

}  // namespace shardsage
