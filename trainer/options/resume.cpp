#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/trainer/options/option_table.h>
#include <shardsage/trainer/options/resume.h>

namespace shardsage {
namespace {

using nlohmann::json;

}  // namespace

std::string compute_run_id(const TrainOptions& options, const std::string& fingerprint) {
  json identity{{"fingerprint", fingerprint}};
  visit_options(options, [&](const OptionInfo& info, const auto& field) {
    if (info.on_resume == OnResume::must_match) identity[info.name] = field_to_json(field);
  });
  return fmt::format("{:016x}", compute_checksum(identity.dump()));
}

void check_resumable(const TrainOptions& saved, const TrainOptions& requested) {
  // A random edge split is not part of the store, so the fingerprint does not cover its seed.
  require(!saved.has_edge_examples() || requested.input.split_seed == saved.input.split_seed,
          "cannot resume with {}: the run has {}",
          "split-seed"_option.with_value(fmt::to_string(requested.input.split_seed)), saved.input.split_seed);
  const json saved_json = saved;
  visit_options(requested, [&](const OptionInfo& info, const auto& field) {
    const json& saved_value = saved_json[info.name];
    const json value = field_to_json(field);
    const bool is_allowed_increase = info.on_resume == OnResume::may_increase &&
                                     (saved_value.is_null() || value.is_null() || value > saved_value);
    require(value == saved_value || is_allowed_increase || info.on_resume == OnResume::may_change,
            "cannot resume with {}: the run has {}", OptionName{info.name}.with_value(value.dump()),
            saved_value.dump());
  });
}

}  // namespace shardsage
