#include <shardsage/base/json_option.h>
#include <shardsage/comm/gpu/devices.h>
#include <shardsage/comm/runtime/environment.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/train_config.h>
#include <shardsage/trainer/options/option_table.h>
#include <shardsage/trainer/options/validation.h>
#include <shardsage/trainer/run/run_directory.h>
#include <shardsage/trainer/run/tensor_file.h>

namespace shardsage {
namespace {

enum class ConfigSource { resumed_run, config_option };

nlohmann::json read_config(const Path& path) {
  nlohmann::json known_options = TrainOptions();
  for (const char* key : {"ranks", "threads", "device", config_keys::kVersion, config_keys::kRunId,
                          config_keys::kLaunchId, config_keys::kHostCount})
    known_options[key] = 0;
  std::set<std::string> keys;
  const auto reject_duplicate_keys = [&](int depth, nlohmann::json::parse_event_t event,
                                         const nlohmann::json& key) {
    if (depth == 1 && event == nlohmann::json::parse_event_t::key)
      require(keys.insert(key).second, "the option {} is given twice", key.dump());
    return true;
  };
  nlohmann::json config =
      nlohmann::json::parse(read_text(path), reject_duplicate_keys, true, /*ignore_comments=*/true);
  require(config.is_object(), "it must be a JSON object of options, as a run's config.json is");
  const int format_version = config.value(config_keys::kVersion, kRunFormatVersion);
  require(format_version <= kRunFormatVersion,
          "it has format version {}, and this shardsage reads up to {}: upgrade shardsage", format_version,
          kRunFormatVersion);
  for (const auto& [name, value] : config.items())
    require(known_options.contains(name), "there is no option \"{}\"", name);
  // Version 0.1.0 saved the default `patience` as 5, and ignored `patience` if `epochs` or `max-steps` was
  // set.
  if (config.contains(config_keys::kVersion) && !config.contains(config_keys::kRunId) &&
      (config["patience"] == 5 || !config["epochs"].is_null() || !config["max-steps"].is_null()))
    config.erase("patience");
  return config;
}

int read_count(const nlohmann::json& config, const char* key, int default_value, int max_value) {
  int count = default_value;
  if (config.contains(key)) read_json_option(config[key], key, count);
  require(count <= max_value, "\"{}\" must be at most {}, not {}", key, max_value, count);
  return count;
}

void load_launch_options(const nlohmann::json& config, ConfigSource source, const CLI::App& command,
                         TrainCommand& train) {
  LaunchOptions& launch = train.launch;
  const bool is_resumed = source == ConfigSource::resumed_run;
  launch.job.threads = read_count(config, "threads", launch.job.threads, kMaxThreads);
  // The saved rank count applies only if neither a launcher nor the command line has set the ranks or hosts.
  if (!detect_launch_info() && !launch.has_hosts() && command.count("--ranks") == 0) {
    const int host_count = config.value(config_keys::kHostCount, 1);
    if (is_resumed && host_count > 1) {
      train.resume_notes.push_back(
          fmt::format("resuming on one rank: the run had {} ranks on {} hosts; see --hosts",
                      config.value("ranks", 0), host_count));
    } else {
      launch.ranks = read_count(config, "ranks", launch.ranks, kMaxRanks);
    }
  }
  if (!config.contains("device") || command.count("--device") > 0) return;
  launch.job.cuda = is_cuda_device(config["device"]);
  // A launcher need not have a GPU, so rank 0 decides.
  const bool is_launcher =
      !detect_launch_info() && (launch.ranks > 1 || launch.has_hosts() || launch.restarts > 0);
  if (is_resumed && launch.job.cuda && !is_launcher && !is_gpu_available()) {
    launch.job.cuda = false;
    train.resume_notes.emplace_back(
        "resuming on the CPU: the run had --device cuda, and no GPU is available");
  }
}

void load_config(const Path& path, ConfigSource source, const CLI::App& command, TrainCommand& train) {
  try {
    nlohmann::json config = read_config(path);
    // If this configuration sets `data`, it clears the input files that an earlier configuration set.
    if (!config.value("data", "").empty()) {
      for (const char* key : {"edges", "nodes", "features"}) config.emplace(key, "");
    }
    from_json(config, train.options);
    load_launch_options(config, source, command, train);
  } catch (const std::exception& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void apply_sources_in_order(CLI::App& command, TrainCommand& train) {
  const RunDirectory directory(train.options.out);
  if (train.options.resume && directory.contains_run())
    load_config(directory.get_config_path(), ConfigSource::resumed_run, command, train);
  if (!train.config.empty()) load_config(train.config, ConfigSource::config_option, command, train);
  InputOptions& input = train.options.input;
  if (command.count("DATA") > 0) input.edges = input.nodes = input.features = Path();
  for (CLI::Option* option : command.get_options()) {
    if (option->count() > 0) option->run_callback();
  }
  visit_options(train.options, [&](const OptionInfo& info, const auto& /*field*/) {
    if (command.count(fmt::format("--{}", info.name)) > 0) train.options.explicit_options.insert(info.name);
  });
}

}  // namespace

void apply_configs(CLI::App& command, TrainCommand& train) {
  if (detect_launch_info().value_or(LaunchInfo{}).rank > 0) return;
  apply_sources_in_order(command, train);
  require(!train.options.input.data.empty() || !train.options.input.edges.empty(),
          "a graph to train on is required: pass DATA or --edges FILE");
  require(train.dry_run || !train.options.out.empty(),
          "--out is required: it names the directory for the run");
  require(train.launch.job.cuda || command.count("--gpu-mib") == 0, "--gpu-mib needs --device cuda");
  require(train.launch.job.cuda || command.count("--precision") == 0 ||
              train.options.precision == Precision::fp32,
          "--precision {} needs --device cuda", train.options.precision);
  validate_train_options(train.options);
}

}  // namespace shardsage
