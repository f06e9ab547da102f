// A fixture that runs a test on every instruction set that this machine supports, and on a GPU.
#pragma once

#include <hwy/targets.h>
#include <shardsage/nn/aggregate.h>
#include <shardsage/nn/linear.h>
#include <shardsage/nn/precision.h>

#include "support/devices.h"

namespace shardsage::test {

struct Backend {
  std::string device;
  int64_t target = 0;
};

class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT(GetParam().device);
    device_ = attach_device(Group(), GetParam().device).device();
    hwy::SetSupportedTargetsForTest(GetParam().target);
    at::manual_seed(1);
  }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    set_precision(Precision::fp32);
  }

  // Copy their argument to the device under test.
  at::Tensor to_device(const at::Tensor& tensor) const {
    return tensor.defined() ? tensor.to(device_) : tensor;
  }
  Graph to_device(const Graph& graph) const { return graph.to(device_); }
  Rows to_device(const Rows& rows) const {
    return rows.map([&](const at::Tensor& tensor) { return to_device(tensor); });
  }
  AggregationWeights to_device(const AggregationWeights& w) const {
    return {to_device(w.edges), to_device(w.source_scale), to_device(w.destination_scale), w.self_term,
            to_device(w.self_scale)};
  }
  Epilogue to_device(const Epilogue& e) const {
    return {to_device(e.bias), e.relu, e.dropout, to_device(e.input_indices)};
  }

  at::Device device_ = at::kCPU;
};

inline std::vector<Backend> list_backends() {
  std::vector<Backend> backends{{"simulated"}, {"cuda"}};
  constexpr int64_t kCompiledTargets = HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON | HWY_NEON_WITHOUT_AES;
  for (int64_t remaining = hwy::SupportedTargets() & kCompiledTargets; remaining != 0;
       remaining &= remaining - 1)
    backends.push_back({"cpu", remaining & -remaining});
  return backends;
}

inline std::string get_backend_name(const testing::TestParamInfo<Backend>& info) {
  return info.param.target != 0 ? hwy::TargetName(info.param.target) : info.param.device;
}

}  // namespace shardsage::test
