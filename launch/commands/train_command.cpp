#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/store_input.h>
#include <shardsage/launch/commands/commands.h>
#include <shardsage/launch/commands/input_options.h>
#include <shardsage/launch/commands/train_config.h>
#include <shardsage/launch/process/ranks.h>
#include <shardsage/store/store.h>
#include <shardsage/trainer/options/defaults.h>
#include <shardsage/trainer/options/option_table.h>
#include <shardsage/trainer/options/validation.h>
#include <shardsage/trainer/planning/memory.h>
#include <shardsage/trainer/train.h>

namespace shardsage {
namespace {

void bind_option(CLI::App& command, const std::string& flag, bool& field, const std::string& help) {
  command.add_flag(flag, field, help);
}

template <class Enum>
void bind_option(CLI::App& command, const std::string& flag, Choice<Enum>& field, const std::string& help) {
  command
      .add_option_function<std::string>(
          flag, [&field, flag](const std::string& name) { field = parse_enum<Enum>(name, flag); }, help)
      ->default_str(std::string(get_name<Enum>(field)))
      ->type_name(fmt::format("{}", fmt::join(kEnumNames<Enum>, "|")));
}

template <class Value>
void bind_option(CLI::App& command, const std::string& flag, Value& field, const std::string& help) {
  command.add_option(flag, field, help)->capture_default_str();
}

void add_config_options(CLI::App& command, TrainOptions& options) {
  visit_options(options, [&](const OptionInfo& info, auto& field) {
    bind_option(command, fmt::format("--{}", info.name), field, info.help);
  });
}

void print_memory_estimate(const TrainCommand& train) {
  const Path& data = train.options.input.data;
  require(data.empty() || exists(data), "{} does not exist", data.string());
  require(!data.empty() && Store::exists(data),
          "--dry-run requires a store: run `shardsage partition` first");
  const Manifest manifest = Store(data).manifest();
  TrainOptions options = train.options;
  const TrainOptions defaults = apply_defaults(options, manifest);
  reject_ineffective_options(options, defaults, manifest, /*has_custom_model=*/false);
  const int rank_count = train.launch.ranks > 0 ? train.launch.ranks : manifest.part_count();
  const bool spans_hosts = !train.launch.hosts.empty() || !train.launch.hostfile.empty();
  fmt::println("Estimated memory of the largest of {} rank(s), on {}:", rank_count,
               spans_hosts ? "several hosts" : "one host");
  int64_t total_mib = 0;
  for (const auto& [purpose, mib] : estimate_memory(options, manifest, rank_count, spans_hosts)) {
    fmt::println("  {:<24}{:>9} MiB", purpose, mib);
    total_mib += mib;
  }
  fmt::println("  {:<24}{:>9} MiB", "total", total_mib);
}

void print_scores(const nlohmann::json& summary) {
  for (const char* split : {"valid", "test"}) {
    for (const nlohmann::json scores = summary.value(split, nlohmann::json::object());
         const auto& [name, score] : scores.items()) {
      if (name != "loss" && score.is_number()) fmt::println("{} {} {:.4f}", split, name, score.get<double>());
    }
  }
}

}  // namespace

void add_train_command(CLI::App& app, Invocation& invocation) {
  CLI::App* command = app.add_subcommand("train", "Train a model on a graph or a store");
  const auto train = std::make_shared<TrainCommand>();
  TrainOptions& options = train->options;
  add_input_options(*command, options.input);
  command->add_option("--out", options.out, "The output directory of the run")->type_name("RUN");
  command->add_flag("--overwrite", options.overwrite, "Replace an existing run in RUN");
  command->add_flag("--resume", options.resume, "Resume from RUN's last checkpoint");
  command->add_option("--config", train->config, "A JSON file of options, such as a run's config.json")
      ->type_name("FILE");
  command->add_flag("--quiet", options.quiet, "Do not print progress");
  command->add_flag(
      "--dry-run", train->dry_run,
      "Estimate the memory per rank for a store, with --ranks or else one rank per part, and exit");
  add_config_options(*command, options);
  add_launch_options(*command, train->launch);
  command
      ->add_option("--restarts", train->launch.restarts,
                   "Resume automatically after a failure, at most this many times")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("N");
  command->footer(R"(Examples:
  shardsage train graph --out run
  shardsage train graph --out run --task link
  shardsage train store --out run --ranks 4 --fanout 15,10,5 --epochs 10
  mpirun -np 4 shardsage train store --out run --resume)");
  command->callback([command, train, &invocation] {
    apply_configs(*command, *train);
    print_notes(train->resume_notes);
    if (train->dry_run) return print_memory_estimate(*train);
    invocation.status = launch(train->launch, invocation.arguments, [&](const Group& group) {
      const nlohmann::json summary = shardsage::train(group, train->options);
      if (group.rank() == 0) print_scores(summary);
    });
  });
}

}  // namespace shardsage
