#include <fmt/format.h>
#include <shardsage/comm/gpu/devices.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/launch/version.h>
#include <torch/version.h>

namespace shardsage {

std::string format_versions() {
  return fmt::format("{}\nLibTorch {}\n{}\nMETIS {}\nArrow {}\nHighway {}\n{}\nCompiler {}",
                     get_program_version(), TORCH_VERSION, get_mpi_version(), SHARDSAGE_METIS,
                     SHARDSAGE_ARROW, SHARDSAGE_HIGHWAY, get_cuda_versions(), SHARDSAGE_COMPILER);
}

}  // namespace shardsage
