#include <shardsage/launch/process/variables.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace shardsage {
namespace {

// mpirun forwards OMPI_MCA_*, PMIX_MCA_* and PRTE_MCA_* by itself.
constexpr std::array kForwardedPrefixes = {
    // Networks
    "NCCL_", "UCX_", "UCC_", "FI_",
    // Threads and CPU kernels
    "OMP_", "KMP_", "GOMP_", "MKL_", "OPENBLAS_", "DNNL_", "ONEDNN_", "ATEN_",
    // LibTorch and GPUs
    "TORCH_", "PYTORCH_", "CUDA_", "CUBLAS_", "CUBLASLT_", "CUDNN_", "NVIDIA_TF32_OVERRIDE",
    // The loader, the allocator and the sanitizers
    "LD_LIBRARY_PATH", "LD_PRELOAD", "MALLOC_", "ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"};

// Matched against "_NAME_". InfiniBand's partition key, as in UCX_IB_PKEY, is not a credential.
constexpr std::array kCredentialPatterns = {"TOKEN", "SECRET", "PASSW", "CREDENTIAL",
                                            "_KEY_", "APIKEY", "_AUTH_"};
constexpr std::array kHostSpecificPatterns = {"_VISIBLE_DEVICES_", "_NCCL_HOSTID_", "_CUDA_MPS_",
                                              "_CUDA_CACHE_PATH_"};

bool is_forwarded(const std::string& name) {
  const auto is_prefix = [&](const char* prefix) { return name.starts_with(prefix); };
  const auto matches = [padded = "_" + name + "_"](const char* pattern) {
    return padded.find(pattern) != std::string::npos;
  };
  return std::ranges::any_of(kForwardedPrefixes, is_prefix) &&
         std::ranges::none_of(kCredentialPatterns, matches) &&
         std::ranges::none_of(kHostSpecificPatterns, matches);
}

}  // namespace

Variables copy_environment() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::string get_variable(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found != variables.end() ? found->second : "";
}

std::vector<std::string> list_forwarded_names(const Variables& variables) {
  std::vector<std::string> names;
  for (const auto& [name, value] : variables) {
    if (is_forwarded(name)) names.push_back(name);
  }
  return names;
}

}  // namespace shardsage
