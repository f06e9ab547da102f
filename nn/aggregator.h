#pragma once

#include <shardsage/base/enum_names.h>

namespace shardsage {

// How SAGEConv reduces the neighbors' messages.
enum class Aggregator { mean, gcn, pool, lstm };
template <>
inline constexpr std::array kEnumNames<Aggregator>{"mean", "gcn", "pool", "lstm"};

}  // namespace shardsage
