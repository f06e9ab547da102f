// Trains under LibTorch's profiler, and prints a line for each GPU kernel: name, calls and microseconds.
// usage: profile_kernels STORE RUN OPTIONS_JSON
#include <fmt/format.h>
#include <shardsage/comm/job.h>
#include <shardsage/trainer/train.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <map>

int main(int argc, char** argv) {
  using namespace shardsage;
  namespace profiler = torch::autograd::profiler;
  if (argc != 4) {
    fmt::println(stderr, "usage: profile_kernels STORE RUN OPTIONS_JSON");
    return 2;
  }
  const auto profile_training = [&](const Group& group) {
    TrainOptions options{.input = {.data = argv[1]}, .out = argv[2], .overwrite = true, .quiet = true};
    from_json(nlohmann::json::parse(argv[3]), options);
    const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
    const std::set activities{profiler::ActivityType::CUDA};
    profiler::prepareProfiler(config, activities);
    profiler::enableProfiler(config, activities);
    train(group, options);
    const auto result = profiler::disableProfiler();

    struct Totals {
      int64_t call_count = 0;
      double microseconds = 0;
    };
    std::map<std::string, Totals> kernels;
    for (const profiler::KinetoEvent& event : result->events()) {
      if (event.deviceType() != at::kCUDA) continue;
      Totals& totals = kernels[event.name()];
      ++totals.call_count;
      totals.microseconds += static_cast<double>(event.durationNs()) / 1e3;
    }
    for (const auto& [name, totals] : kernels)
      fmt::println("{}\t{}\t{}", name, totals.call_count, totals.microseconds);
  };
  return run_job(profile_training, {.cuda = true});
}
