#pragma once

#include <shardsage/comm/group.h>

namespace shardsage::test {

// The group of all ranks, in a test suite that runs under mpirun.
const Group& get_world();

}  // namespace shardsage::test
