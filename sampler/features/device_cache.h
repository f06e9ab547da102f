#pragma once

#include <shardsage/graph/rows.h>

namespace shardsage {

// A GPU copy of the most frequently sampled rows of a dense table that stays on the host.
class DeviceRowCache {
 public:
  DeviceRowCache() = default;
  // Copies table[rows] to `device`.
  DeviceRowCache(const at::Tensor& table, const at::Tensor& rows, at::Device device);

  // Returns `rows`, which are sparse or a view of the cached table, on `device`. Each unique row that is not
  // cached is copied once.
  Rows transfer_rows(const Rows& rows, at::Device device) const;

 private:
  at::Tensor cached_rows_;
  // For each row of the table, its index in cached_rows_, or -1.
  at::Tensor slots_;
};

}  // namespace shardsage
