// The devices that tests run on. "simulated" (simulated/device.h) runs the .cu files as plain C++.
#pragma once

#include <gtest/gtest.h>
#include <shardsage/comm/job.h>

namespace shardsage::test {

inline const std::vector<std::string> kGpus{"simulated", "cuda"};

// Returns why tests cannot run on `device` ("cpu" or one of kGpus), or an empty string if they can.
std::string get_skip_reason(const std::string& device);

// Collective. Returns `group` with `device` attached. If SHARDSAGE_TEST_NCCL is set, "cuda" uses NCCL even
// for one rank or for ranks that share a GPU.
Group attach_device(const Group& group, const std::string& device,
                    Collectives collectives = Collectives::automatic);

}  // namespace shardsage::test

#define SKIP_WITHOUT(device)                                                                          \
  if (const std::string skip_reason = shardsage::test::get_skip_reason(device); !skip_reason.empty()) \
  GTEST_SKIP() << skip_reason
