#include <fmt/ranges.h>
#include <shardsage/ingest/arrays/sparse.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/io/npy.h>

#include <cmath>
#include <numeric>

namespace shardsage::ingest {
namespace {

// Converts a CSR or CSC indptr array to the row (CSR) or column (CSC) index of each entry.
std::vector<int64_t> expand_scipy_indptr(const NpyArray& array, int64_t segment_count, int64_t entry_count) {
  const std::vector<int64_t> indptr = array.read_values<int64_t>();
  require(std::ssize(indptr) - 1 == segment_count && segment_count >= 0 && indptr.front() == 0 &&
              indptr.back() == entry_count && std::ranges::is_sorted(indptr),
          "{} is not a valid indptr array for {} entries in {} rows or columns", array.name(), entry_count,
          segment_count);
  std::vector<int64_t> expanded(entry_count);
  for (int64_t segment = 0; segment < segment_count; ++segment) {
    std::fill(expanded.begin() + indptr[segment], expanded.begin() + indptr[segment + 1], segment);
  }
  return expanded;
}

}  // namespace

CooMatrix read_scipy_matrix(const InputDirectory& npz, const std::string& prefix) {
  const auto read_member = [&](const char* name) { return NpyArray(npz.open_file(prefix + name + ".npy")); };
  const std::vector<int64_t> shape = read_member("shape").read_values<int64_t>();
  require(shape.size() == 2 && shape[0] >= 0 && shape[1] >= 0, "{} does not contain a 2-D matrix",
          npz.name());
  CooMatrix matrix{.name = npz.name(), .row_count = shape[0], .column_count = shape[1]};
  matrix.values = read_member("data").read_values<float>();
  const int64_t entry_count = std::ssize(matrix.values);
  const std::string format = npz.has_file(prefix + "format.npy")
                                 ? fmt::format("{}", fmt::join(read_member("format").read_strings(), ""))
                                 : "csr";
  if (format == "csr") {
    matrix.rows = expand_scipy_indptr(read_member("indptr"), matrix.row_count, entry_count);
    matrix.columns = read_member("indices").read_values<int64_t>();
  } else if (format == "csc") {
    matrix.rows = read_member("indices").read_values<int64_t>();
    matrix.columns = expand_scipy_indptr(read_member("indptr"), matrix.column_count, entry_count);
  } else {
    require(format == "coo", "{} is in SciPy's {:?} format; save matrix.tocsr() instead", npz.name(), format);
    matrix.rows = read_member("row").read_values<int64_t>();
    matrix.columns = read_member("col").read_values<int64_t>();
  }
  require(std::ssize(matrix.rows) == entry_count && std::ssize(matrix.columns) == entry_count,
          "{} has {} values but {} row indices and {} column indices", npz.name(), entry_count,
          matrix.rows.size(), matrix.columns.size());
  check_node_count(npz.name(), matrix.row_count, entry_count + (format == "csr" ? matrix.row_count : 0));
  for (int64_t i = 0; i < entry_count; ++i) {
    const int64_t row = matrix.rows[i];
    const int64_t column = matrix.columns[i];
    require(row >= 0 && row < matrix.row_count && column >= 0 && column < matrix.column_count,
            "{} has an entry at row {}, column {}, outside its shape ({}, {})", npz.name(), row, column,
            matrix.row_count, matrix.column_count);
  }
  return matrix;
}

Features make_sparse_features(const CooMatrix& coo) {
  check_feature_count(coo.name, coo.column_count);
  if (coo.column_count == 0) return {};
  // Counting sort by row. Afterwards, row_ends[row] is the end offset of that row in `sorted`.
  std::vector<int64_t> row_ends(coo.row_count + 1);
  for (const int64_t row : coo.rows) ++row_ends[row + 1];
  std::partial_sum(row_ends.begin(), row_ends.end(), row_ends.begin());
  std::vector<std::pair<int32_t, float>> sorted(coo.values.size());
  for (size_t i = 0; i < sorted.size(); ++i) {
    sorted[row_ends[coo.rows[i]]++] = {coo.columns[i], coo.values[i]};
  }

  Features features{.dimension = coo.column_count, .sparse = {{.indptr = {0}}}};
  SparseMatrix& matrix = features.sparse;
  for (int64_t row = 0, position = 0; row < coo.row_count; ++row) {
    std::ranges::sort(sorted.begin() + position, sorted.begin() + row_ends[row], {},
                      &std::pair<int32_t, float>::first);
    while (position < row_ends[row]) {
      const int32_t column = sorted[position].first;
      float sum = 0;
      for (; position < row_ends[row] && sorted[position].first == column; ++position)
        sum += sorted[position].second;
      require(std::isfinite(sum), "{}: row {}, column {} is {}; features must be finite", coo.name, row,
              column, sum);
      if (sum == 0) continue;
      matrix.indices.push_back(column);
      matrix.values.push_back(sum);
    }
    matrix.indptr.push_back(std::ssize(matrix.values));
  }
  return features;
}

}  // namespace shardsage::ingest
