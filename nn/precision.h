#pragma once

#include <shardsage/base/enum_names.h>

namespace shardsage {

// The precision to which a GPU rounds the operands of the layers' dense matmuls. Accumulators, results and
// weights stay float32, and the CPU always multiplies in float32.
enum class Precision { fp32, tf32, bf16 };
template <>
inline constexpr std::array kEnumNames<Precision>{"fp32", "tf32", "bf16"};

// The setting is process-wide.
void set_precision(Precision precision);

}  // namespace shardsage
