#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/CPUAllocator.h>
#include <shardsage/base/error.h>
#include <shardsage/base/memory_map.h>
#include <shardsage/base/parallel.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/tensor/device_read.h>

#include <list>
#include <mutex>
#include <unordered_map>

namespace shardsage {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr size_t kMinMappedBytes = SIZE_MAX;  // AddressSanitizer checks bounds only for malloc
#else
constexpr size_t kMinMappedBytes = 32 << 10;  // malloc reuses smaller blocks efficiently
#endif

std::unique_ptr<MemoryMap> map_memory(size_t bytes) {
  return std::make_unique<MemoryMap>(
      bytes < kHugePageBytes / 2 ? bytes : ceil_div(bytes, kHugePageBytes) * kHugePageBytes);
}

class MemoryPool {
 public:
  // Never destroyed: tensors can outlive main().
  static MemoryPool& get_instance() {
    static auto* pool = new MemoryPool;
    return *pool;
  }

  void* acquire(size_t bytes) {
    const std::scoped_lock lock(mutex_);
    auto best_fit = idle_.end();
    for (auto block = idle_.begin(); block != idle_.end(); ++block) {
      const size_t capacity = (*block)->size();
      const bool fits =
          capacity >= bytes && capacity <= 2 * bytes + (bytes >= kHugePageBytes / 2 ? kHugePageBytes : 0);
      if (fits && (best_fit == idle_.end() || capacity < (*best_fit)->size())) best_fit = block;
    }
    if (best_fit == idle_.end()) return map_new_block(bytes);
    idle_bytes_ -= (*best_fit)->size();
    void* data = mark_as_used(std::move(*best_fit));
    idle_.erase(best_fit);
    return data;
  }

  // Returns `data` to the pool. False if it did not come from acquire().
  bool release(void* data) {
    const std::scoped_lock lock(mutex_);
    auto entry = used_.extract(data);
    if (!entry) return false;
    used_bytes_ -= entry.mapped()->size();
    idle_bytes_ += entry.mapped()->size();
    idle_.push_front(std::move(entry.mapped()));
    return true;
  }

 private:
  // Maps a new block with 1/8 extra capacity, because batch sizes vary slightly. Idle blocks are then
  // unmapped, oldest first, while the pool exceeds its limit.
  void* map_new_block(size_t bytes) {
    void* data = mark_as_used(map_memory(bytes + bytes / 8));
    const size_t limit = peak_bytes_ + peak_bytes_ / 2 + 32 * kHugePageBytes;
    while (!idle_.empty() && used_bytes_ + idle_bytes_ > limit) {
      idle_bytes_ -= idle_.back()->size();
      idle_.pop_back();
    }
    return data;
  }

  void* mark_as_used(std::unique_ptr<MemoryMap> mapping) {
    used_bytes_ += mapping->size();
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    void* data = mapping->data();
    used_.emplace(data, std::move(mapping));
    return data;
  }

  std::mutex mutex_;
  std::unordered_map<void*, std::unique_ptr<MemoryMap>> used_;
  std::list<std::unique_ptr<MemoryMap>> idle_;
  size_t idle_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

class MappedAllocator final : public c10::Allocator {
 public:
  explicit MappedAllocator(bool pooled) : pooled_(pooled) {}

  c10::DataPtr allocate(size_t bytes) override {
    if (bytes < kMinMappedBytes) return c10::GetDefaultCPUAllocator()->allocate(bytes);
    if (pooled_) {
      void* data = MemoryPool::get_instance().acquire(bytes);
      return {data, data, &free_pooled, at::kCPU};
    }
    auto* mapping = map_memory(bytes).release();
    return {mapping->data(), mapping, &unmap, at::kCPU};
  }

  // oneDNN operators free their memory through this deleter, passing only the data pointer.
  c10::DeleterFnPtr raw_deleter() const override { return pooled_ ? &free_pooled : nullptr; }

  void copy_data(void* destination, const void* source, size_t bytes) const override {
    default_copy_data(destination, source, bytes);
  }

 private:
  static void free_pooled(void* data) {
    if (!MemoryPool::get_instance().release(data)) c10::GetDefaultCPUAllocator()->raw_deallocate(data);
  }
  static void unmap(void* mapping) { delete static_cast<MemoryMap*>(mapping); }

  bool pooled_;
};

template <bool Pooled>
c10::Allocator* get_allocator() {
  static auto* instance = new MappedAllocator(Pooled);
  return instance;
}

// `cpu_allocator` is unused on a GPU, where LibTorch's caching allocator already reuses memory.
at::Tensor allocate(at::IntArrayRef shape, at::ScalarType type, at::Device device,
                    c10::Allocator* cpu_allocator) {
  if (!device.is_cpu()) return at::empty(shape, at::device(device).dtype(type));
  return at::detail::empty_generic(shape, cpu_allocator, c10::DispatchKeySet(c10::DispatchKey::CPU), type,
                                   {});
}

}  // namespace

at::Tensor allocate_pooled(at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  return allocate(shape, type, device, get_allocator<true>());
}

at::Tensor allocate_unpooled(at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  return allocate(shape, type, device, get_allocator<false>());
}

at::Tensor allocate_pinned(at::IntArrayRef shape, at::ScalarType type) {
  return at::empty(shape, at::dtype(type).pinned_memory(true));
}

at::Tensor to_device(const at::Tensor& tensor, at::Device device) {
  if (!tensor.defined() || tensor.device() == device) return tensor;
  if (device.is_cpu()) return read_to_host(tensor);
  if (!tensor.is_cpu()) return tensor.to(device);
  const at::Tensor pinned =
      tensor.is_pinned() ? tensor : allocate_pinned(tensor.sizes(), tensor.scalar_type()).copy_(tensor);
  return pinned.to(device, /*non_blocking=*/true);
}

void require_device(at::Device device, const at::Tensor& tensor) {
  if (tensor.defined() && tensor.device() != device) [[unlikely]] {
    fail("a tensor is on {}, but the graph or the other operands are on {}: move it with to()",
         tensor.device().str(), device.str());
  }
}

c10::Allocator* get_pooled_allocator() { return get_allocator<true>(); }

}  // namespace shardsage
