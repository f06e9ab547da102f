// Reads SciPy sparse matrices and converts them to Features.
#pragma once

#include <shardsage/io/bytes.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

// A sparse matrix in coordinate format. Entries may be in any order, and duplicates are summed.
struct CooMatrix {
  std::string name;
  int64_t row_count = 0;
  int64_t column_count = 0;
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
  std::vector<float> values;

  void add(int64_t row, int64_t column, float value) {
    rows.push_back(row);
    columns.push_back(column);
    values.push_back(value);
  }
};

// Whether the archive was written by scipy.sparse.save_npz.
inline bool is_scipy_matrix(const InputDirectory& npz) {
  return npz.has_file("format.npy") && npz.has_file("shape.npy");
}

// Reads a CSR, CSC or COO matrix from the members {prefix}data.npy, {prefix}indices.npy and so on.
CooMatrix read_scipy_matrix(const InputDirectory& npz, const std::string& prefix = "");

Features make_sparse_features(const CooMatrix& matrix);

}  // namespace shardsage::ingest
