#pragma once

#include <c10/core/CPUAllocator.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage {

// Installs the pooled allocator for all CPU tensors of the process, which avoids page faults in each step.
inline void reuse_all_buffers() { c10::SetCPUAllocator(get_pooled_allocator(), /*priority=*/1); }

}  // namespace shardsage
