// The simulated device's allocators. As in LibTorch's CUDA allocator, freed memory is reusable as soon as the
// stream that allocated it, and each recorded stream, has reached that point.
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <cstring>
#include <map>
#include <set>

#include "simulated/device.h"

namespace shardsage::test::simulated {
namespace {

// NaN as a float and -1 as an integer.
constexpr int kPoison = 0xff;

// Never destroyed, since tensors can outlive main().
std::deque<void*>& get_quarantine() {
  static auto* quarantine = new std::deque<void*>;
  return *quarantine;
}

struct Allocation {
  explicit Allocation(size_t size) : bytes(size), data(std::memset(std::malloc(size + 1), kPoison, size)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  // Freed blocks stay poisoned in a FIFO quarantine, so that malloc does not reuse them immediately.
  ~Allocation() {
    constexpr size_t kQuarantineSize = 256;
    static std::mutex mutex;
    std::deque<void*>& quarantine = get_quarantine();
    const std::scoped_lock lock(mutex);
    quarantine.push_back(std::memset(data, kPoison, bytes));
    if (quarantine.size() <= kQuarantineSize) return;
    std::free(quarantine.front());
    quarantine.pop_front();
  }

  size_t bytes;
  void* data;
  std::set<Stream*> streams{&get_current_stream()};
};

class DeviceAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    auto* allocation = new Allocation(bytes);
    return {allocation->data, allocation, release, kDevice};
  }
  void copy_data(void* destination, const void* source, size_t bytes) const override {
    default_copy_data(destination, source, bytes);
  }

 private:
  static void release(void* context) {
    std::shared_ptr<Allocation> allocation(static_cast<Allocation*>(context));
    for (Stream* stream : allocation->streams) stream->enqueue([allocation] {});
  }
};

std::mutex pinned_mutex;
// The size of each pinned allocation, by descending address.
auto& pinned_sizes = *new std::map<const char*, size_t, std::greater<>>;

class PinnedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    auto* allocation = new Allocation(bytes);
    const std::scoped_lock lock(pinned_mutex);
    pinned_sizes[static_cast<char*>(allocation->data)] = bytes;
    return {allocation->data, allocation, release, at::kCPU};
  }
  void copy_data(void* destination, const void* source, size_t bytes) const override {
    default_copy_data(destination, source, bytes);
  }

 private:
  static void release(void* context) {
    const std::unique_ptr<Allocation> allocation(static_cast<Allocation*>(context));
    const std::scoped_lock lock(pinned_mutex);
    pinned_sizes.erase(static_cast<char*>(allocation->data));
  }
};

}  // namespace

c10::Allocator* get_device_allocator() {
  static DeviceAllocator allocator;
  return &allocator;
}

c10::Allocator* get_pinned_allocator() {
  static PinnedAllocator allocator;
  return &allocator;
}

bool is_pinned_pointer(const void* data) {
  const auto* address = static_cast<const char*>(data);
  const std::scoped_lock lock(pinned_mutex);
  const auto found = pinned_sizes.lower_bound(address);
  return found != pinned_sizes.end() && address <= found->first + found->second;
}

void record_stream(const c10::DataPtr& data, Stream& stream) {
  static_cast<Allocation*>(data.get_context())->streams.insert(&stream);
}

at::Tensor view_on_host(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return at::empty(tensor.sizes(), tensor.scalar_type());
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.scalar_type());
}

}  // namespace shardsage::test::simulated
