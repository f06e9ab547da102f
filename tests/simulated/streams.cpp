// The simulated device's streams and events.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <shardsage/tensor/cuda/launch.h>

#include "simulated/device.h"

namespace shardsage::test::simulated {
namespace {

constexpr int kStreamCount = 4;

// Never destroyed: tensors can outlive main().
Stream* const streams = new Stream[kStreamCount];
thread_local c10::StreamId current_stream_id = 0;

c10::Stream to_torch_stream(c10::StreamId id) { return c10::Stream(c10::Stream::UNSAFE, kDevice, id); }

struct Event {
  Stream* stream;
  int64_t position;
};

struct Guard final : c10::impl::NoOpDeviceGuardImpl<at::kPrivateUse1> {
  at::Device exchangeDevice(at::Device /*device*/) const override { return kDevice; }
  at::Device getDevice() const override { return kDevice; }
  c10::Stream getStream(at::Device /*device*/) const noexcept override {
    return to_torch_stream(current_stream_id);
  }
  c10::Stream getStreamFromGlobalPool(at::Device /*device*/, bool /*high_priority*/) const override {
    static std::atomic<int64_t> request_count = 0;
    return to_torch_stream(1 + request_count++ % (kStreamCount - 1));
  }
  c10::Stream exchangeStream(c10::Stream stream) const noexcept override {
    return to_torch_stream(std::exchange(current_stream_id, stream.id()));
  }
  void synchronizeStream(const c10::Stream& stream) const override { get_stream(stream).synchronize(); }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, index);
    *event = new Event{&get_stream(stream), get_stream(stream).get_end_position()};
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* handle, const c10::Stream& stream) const override {
    get_stream(stream).enqueue(
        [event = *static_cast<Event*>(handle)] { event.stream->run_until(event.position); });
  }
  bool queryEvent(void* handle) const override {
    const auto* event = static_cast<Event*>(handle);
    return event->stream->has_reached(event->position);
  }
  void synchronizeEvent(void* handle) const override {
    const auto* event = static_cast<Event*>(handle);
    event->stream->wait_until(event->position);
  }
};
const Guard guard;
const c10::impl::DeviceGuardImplRegistrar guard_registrar(at::kPrivateUse1, &guard);

struct Hooks final : at::PrivateUse1HooksInterface {
  Hooks() {
    at::RegisterPrivateUse1HooksInterface(this);
    gpu::enqueue_host_kernel = [](std::function<void()> kernel) {
      get_current_stream().launch(std::move(kernel));
    };
  }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  c10::Allocator* getPinnedMemoryAllocator() const override { return get_pinned_allocator(); }
  bool isPinnedPtr(const void* data) const override { return is_pinned_pointer(data); }
} hooks;

}  // namespace

Counters& get_counters() {
  static Counters counters;
  return counters;
}

Stream& get_stream(c10::Stream stream) { return streams[stream.id()]; }

Stream& get_current_stream() { return streams[current_stream_id]; }

int64_t Stream::launch(std::function<void()> kernel) {
  ++get_counters().launches;
  return last_launch_position_ = enqueue(std::move(kernel));
}

int64_t Stream::enqueue(std::function<void()> operation) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(operation));
  return ++end_position_;
}

int64_t Stream::get_end_position() {
  const std::scoped_lock lock(mutex_);
  return end_position_;
}

bool Stream::has_reached(int64_t position) {
  const std::scoped_lock lock(mutex_);
  return completed_position_ >= position;
}

void Stream::run_until(int64_t position) {
  std::unique_lock lock(mutex_);
  while (true) {
    progressed_.wait(lock, [&] { return completed_position_ >= position || !running_; });
    if (completed_position_ >= position) return;
    std::function<void()> operation = std::move(queue_.front());
    queue_.pop_front();
    running_ = true;
    lock.unlock();
    std::exception_ptr error;
    try {
      operation();
    } catch (...) {
      error = std::current_exception();
    }
    operation = nullptr;
    lock.lock();
    running_ = false;
    ++completed_position_;
    progressed_.notify_all();
    if (error) std::rethrow_exception(error);
  }
}

void Stream::wait_until(int64_t position) {
  ++get_counters().host_waits;
  if (this == streams && position >= last_launch_position_) ++get_counters().compute_stalls;
  run_until(position);
}

}  // namespace shardsage::test::simulated
