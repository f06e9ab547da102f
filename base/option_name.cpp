#include <shardsage/base/option_name.h>

#include <algorithm>

namespace shardsage {
namespace {

OptionStyle option_style = OptionStyle::field;

}  // namespace

void set_option_style(OptionStyle style) { option_style = style; }

std::string OptionName::str() const {
  const bool is_positional = key == "DATA";
  if (option_style == OptionStyle::flag) return fmt::format("{}{}", is_positional ? "" : "--", key);
  std::string field(is_positional ? "data" : key);
  std::ranges::replace(field, '-', '_');
  return field;
}

std::string OptionName::with_value(std::string_view value) const {
  return fmt::format("{}{}{}", str(), option_style == OptionStyle::flag ? ' ' : '=', value);
}

}  // namespace shardsage
