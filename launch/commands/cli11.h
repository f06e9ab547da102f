// CLI11 with strict numbers. Its own conversions read 64,32 as 6432 and 010 as 8, and accept nan.
#pragma once

#include <cstdint>
#include <string>

// CLI11 looks these up by name, and prefers them to its templates, so they must be declared before it.
namespace CLI::detail {
bool lexical_cast(const std::string& text, int& number);
bool lexical_cast(const std::string& text, int64_t& number);
bool lexical_cast(const std::string& text, uint64_t& number);
bool lexical_cast(const std::string& text, double& number);
}  // namespace CLI::detail

#include <CLI/CLI.hpp>
