#include <shardsage/base/error.h>
#include <shardsage/io/timestamps.h>
#include <shardsage/tensor/allocator.h>
#include <shardsage/trainer/prediction/id_columns.h>

#include <charconv>

namespace shardsage {

IdColumn::IdColumn(const Manifest& manifest, const NodeNames& names, const std::vector<int32_t>& node_types)
    : manifest_(manifest),
      names_(names),
      is_integer_(names.empty() || std::ranges::all_of(node_types, [&](int32_t type) {
                    return manifest.node_types[type].has_integer_ids;
                  })) {}

ColumnValues IdColumn::make_values(const at::Tensor& input_indices) const {
  std::vector<std::string> text_ids;
  std::vector<int64_t> integer_ids;
  for (const InputIndex input_index : as_span<const InputIndex>(input_indices)) {
    std::string id = format_original_id(manifest_, names_, input_index);
    if (is_integer_) {
      const auto result = std::from_chars(id.data(), id.data() + id.size(), integer_ids.emplace_back());
      require(result.ec == std::errc(), "the node id {} is not a 64-bit signed integer", id);
    } else {
      text_ids.push_back(std::move(id));
    }
  }
  return is_integer_ ? ColumnValues(std::move(integer_ids)) : ColumnValues(std::move(text_ids));
}

ColumnValues make_type_values(const Manifest& manifest, const at::Tensor& input_indices) {
  std::vector<std::string> names;
  for (const InputIndex input_index : as_span<const InputIndex>(input_indices))
    names.push_back(manifest.node_types[manifest.find_input_index_type(input_index)].name);
  return names;
}

ColumnValues make_time_values(const at::Tensor& times) {
  std::vector<std::string> texts;
  for (const Time time : as_span<const Time>(times)) texts.push_back(format_time(time));
  return texts;
}

}  // namespace shardsage
