#include <shardsage/base/error.h>
#include <shardsage/base/json_option.h>
#include <shardsage/trainer/options.h>
#include <shardsage/trainer/options/option_table.h>

#include <charconv>
#include <ranges>

namespace shardsage {
namespace {

using nlohmann::json;

}  // namespace

void to_json(json& out, const TrainOptions& options) {
  out = options.input;
  visit_options(options,
                [&](const OptionInfo& info, const auto& field) { out[info.name] = field_to_json(field); });
}

void from_json(const json& in, TrainOptions& options) {
  from_json(in, options.input);
  visit_options(options, [&](const OptionInfo& info, auto& field) {
    if (!in.contains(info.name)) return;
    read_json_option(in[info.name], info.name, field);
    options.explicit_options.insert(info.name);
  });
}

std::vector<int64_t> parse_fanout(const std::string& text) {
  constexpr int64_t kMaxLayers = 64;
  std::vector<int64_t> fanout;
  for (const auto part : std::views::split(text, ',')) {
    const std::string_view token(part.begin(), part.end());
    int32_t count = 0;
    const bool is_count = std::from_chars(token.begin(), token.end(), count).ptr == token.end() && count > 0;
    require(is_count || token == "all", "{} must list positive integers or `all`, as in 15,10,5, not '{}'",
            "fanout"_option, text);
    fanout.push_back(is_count ? count : kAllNeighbors);
  }
  require(!fanout.empty() && std::ssize(fanout) <= kMaxLayers, "{} must list from 1 to {} layers, not {}",
          "fanout"_option, kMaxLayers, fanout.size());
  return fanout;
}

std::optional<LabelKind> get_required_label_kind(const TrainOptions& options) {
  if (options.task == TaskKind::classes || options.task == TaskKind::binary) return LabelKind::classes;
  if (options.task == TaskKind::multilabel) return LabelKind::multilabel;
  if (options.is_link_task()) return LabelKind::none;
  if (options.task == TaskKind::regression || options.label_transform != LabelTransform::none)
    return LabelKind::numbers;
  return {};
}

}  // namespace shardsage
