#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace shardsage {

// Compressed sparse rows in host memory, owned or viewed. Csr in tensor/csr.h is the tensor equivalent.
template <class Indices, class Indptr = std::vector<int64_t>>
struct HostCsr {
  // Row r consists of the elements [indptr[r], indptr[r + 1]) of `indices`.
  Indptr indptr;
  Indices indices;

  int64_t row_count() const { return std::ssize(indptr) - 1; }
  int64_t entry_count() const { return indptr.back(); }
  int64_t degree(int64_t row) const { return indptr[row + 1] - indptr[row]; }
  std::span<const typename Indices::value_type> operator[](int64_t row) const {
    return {indices.data() + indptr[row], static_cast<size_t>(degree(row))};
  }
};

}  // namespace shardsage
