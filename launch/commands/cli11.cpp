// CLI11's function bodies, compiled once and not in every command's file.
#include <shardsage/launch/commands/cli11.h>

#include <charconv>
#include <cmath>

#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/ExtraValidators_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/TypeTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>

namespace CLI::detail {
namespace {

template <class Number>
bool parse_decimal(const std::string& text, Number& number) {
  const char* end = text.data() + text.size();
  const auto [parsed_end, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && parsed_end == end && std::isfinite(static_cast<double>(number));
}

}  // namespace

bool lexical_cast(const std::string& text, int& number) { return parse_decimal(text, number); }
bool lexical_cast(const std::string& text, int64_t& number) { return parse_decimal(text, number); }
bool lexical_cast(const std::string& text, uint64_t& number) { return parse_decimal(text, number); }
bool lexical_cast(const std::string& text, double& number) { return parse_decimal(text, number); }

}  // namespace CLI::detail
