#include <shardsage/base/error.h>
#include <shardsage/base/worker.h>
#include <unistd.h>

#include "simulated/device.h"

namespace shardsage::test::simulated {
namespace {

class SimulatedLink final : public GpuLink {
 public:
  SimulatedLink(const Group& group, LinkFault fault)
      : GpuLink(kDevice), group_(group.duplicate()), fault_(fault) {}

 private:
  void enqueue_all_reduce(const at::Tensor& tensor) override {
    launch([this, values = view_on_host(tensor)] { group_.all_reduce(values); });
  }

  void enqueue_all_to_all(const at::Tensor& input, const Counts& send, const at::Tensor& output,
                          const Counts& receive) override {
    const auto view_bytes = [](const at::Tensor& tensor) {
      return view_on_host(tensor).flatten().view(at::kByte);
    };
    launch([this, input_bytes = view_bytes(input), output_bytes = view_bytes(output), send, receive] {
      output_bytes.copy_(group_.all_to_all(input_bytes, send, receive));
    });
  }

  void check_async_error() override {
    while (fault_ == LinkFault::blocked_driver && has_started_) pause();
    require(fault_ != LinkFault::async_error || !has_started_, "the simulated link failed");
  }

  // The other ranks wait for a collective, so it must run even if this host never waits for it.
  void launch(std::function<void()> collective) {
    Stream& stream = get_current_stream();
    const int64_t position = stream.launch([this, collective = std::move(collective)] {
      has_started_ = true;
      while (fault_ != LinkFault::none) pause();
      collective();
    });
    executor_.submit([&stream, position] {
      stream.run_until(position);
      return true;
    });
  }

  Group group_;
  LinkFault fault_;
  std::atomic<bool> has_started_ = false;
  Worker<bool> executor_;
};

}  // namespace

std::shared_ptr<GpuLink> make_link(const Group& group, LinkFault fault) {
  return std::make_shared<SimulatedLink>(group, fault);
}

}  // namespace shardsage::test::simulated
