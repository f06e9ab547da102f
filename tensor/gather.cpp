#include <ATen/ops/cat.h>
#include <shardsage/tensor/cuda/index_kernels.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

#include <cstring>

namespace shardsage {
namespace {

int64_t get_row_bytes(const at::Tensor& table) {
  return c10::multiply_integers(table.sizes().slice(1)) * table.element_size();
}

at::Tensor allocate_rows_like(const at::Tensor& table, int64_t row_count) {
  std::vector<int64_t> shape = table.sizes().vec();
  shape[0] = row_count;
  return allocate_pooled(shape, table.scalar_type());
}

char* get_byte_pointer(const at::Tensor& tensor) {
  TORCH_INTERNAL_ASSERT(tensor.is_contiguous() && tensor.is_cpu());
  return static_cast<char*>(tensor.data_ptr());
}

// Calls copy_row(i, bytes) for each i in [0, count). For 4-, 8- and 12-byte rows `bytes` is a compile-time
// constant, so that memcpy is inlined.
template <class CopyRow>
void copy_rows(int64_t count, int64_t bytes, const CopyRow& copy_row) {
  const auto copy_all = [&](auto size) {
    parallel_for(count, 1 + 64 * kIndexGrain / (bytes + 64), [&](int64_t begin, int64_t end) {
      // Writes through char* cannot alias a local copy, so its captures can stay in registers.
      const CopyRow local_copy_row = copy_row;
      for (int64_t i = begin; i < end; ++i) local_copy_row(i, size);
    });
  };
  if (bytes == 4) return copy_all(std::integral_constant<int64_t, 4>());
  if (bytes == 8) return copy_all(std::integral_constant<int64_t, 8>());
  if (bytes == 12) return copy_all(std::integral_constant<int64_t, 12>());
  copy_all(bytes);
}

Ragged gather_segments_on_gpu(const Ragged& table, const at::Tensor& rows) {
  const at::Device device = table.indptr.device();
  Ragged gathered{compute_subset_indptr(table.indptr, rows)};
  const at::Tensor entries = allocate_pooled({read_last_element(gathered.indptr)}, at::kLong, device);
  gpu::list_segment_entries(device, as_span<const int64_t>(table.indptr, device).data(),
                            as_span<const int32_t>(rows, device), gathered.indptr.const_data_ptr<int64_t>(),
                            as_span<int64_t>(entries, device));
  for (const at::Tensor& values : table.values) gathered.values.push_back(values.index_select(0, entries));
  return gathered;
}

}  // namespace

at::Tensor gather_rows(const at::Tensor& table, const at::Tensor& rows) {
  if (!table.is_cpu()) return table.index_select(0, rows);
  at::Tensor gathered = allocate_rows_like(table, rows.numel());
  const auto copy_indexed_rows = [&](auto index) {
    copy_rows(index.size(), get_row_bytes(table),
              [index, destination = get_byte_pointer(gathered), source = get_byte_pointer(table)](
                  int64_t i, auto bytes) {
                std::memcpy(destination + i * bytes, source + index[i] * bytes, bytes);
              });
  };
  if (rows.scalar_type() == at::kLong) {
    copy_indexed_rows(as_span<const int64_t>(rows));
  } else {
    copy_indexed_rows(as_span<const int32_t>(rows));
  }
  return gathered;
}

void scatter_rows(const at::Tensor& table, const at::Tensor& rows, const at::Tensor& values) {
  const at::Device device = table.device();
  const auto index = as_span<const int32_t>(rows, device);
  if (!device.is_cpu()) {
    TORCH_INTERNAL_ASSERT(table.dim() == 1);
    return gpu::scatter(device, as_span<int32_t>(table, device).data(), index,
                        as_span<const int32_t>(values, device).data());
  }
  copy_rows(
      index.size(), get_row_bytes(table),
      [index, destination = get_byte_pointer(table), source = get_byte_pointer(values)](
          int64_t i, auto bytes) { std::memcpy(destination + index[i] * bytes, source + i * bytes, bytes); });
}

Ragged gather_rows(const Ragged& table, const at::Tensor& rows) {
  if (!table.indptr.defined()) {
    Ragged gathered;
    for (const at::Tensor& values : table.values) gathered.values.push_back(gather_rows(values, rows));
    return gathered;
  }
  if (!table.indptr.is_cpu()) return gather_segments_on_gpu(table, rows);
  const auto index = as_span<const int32_t>(rows);
  const auto source_indptr = as_span<const int64_t>(table.indptr);
  Ragged gathered{compute_subset_indptr(table.indptr, rows)};
  const auto output_indptr = as_span<const int64_t>(gathered.indptr);
  for (const at::Tensor& values : table.values) {
    char* out =
        get_byte_pointer(gathered.values.emplace_back(allocate_rows_like(values, output_indptr.back())));
    const char* in = get_byte_pointer(values);
    const int64_t bytes = get_row_bytes(values);
    parallel_for_segments(output_indptr, 2 * kIndexGrain, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        std::copy_n(in + source_indptr[index[i]] * bytes, (output_indptr[i + 1] - output_indptr[i]) * bytes,
                    out + output_indptr[i] * bytes);
      }
    });
  }
  return gathered;
}

Ragged Ragged::to(at::Device device) const {
  Ragged result{indptr.defined() ? indptr.to(device) : indptr};
  for (const at::Tensor& tensor : values) result.values.push_back(tensor.to(device));
  return result;
}

Ragged concatenate(const Ragged& first, const Ragged& second) {
  if (first.row_count() == 0) return second;
  Ragged result;
  if (first.indptr.defined())
    result.indptr = at::cat({first.indptr, second.indptr.slice(0, 1).add(first.indptr[-1])});
  for (size_t i = 0; i < first.values.size(); ++i)
    result.values.push_back(at::cat({first.values[i], second.values[i]}));
  return result;
}

}  // namespace shardsage
