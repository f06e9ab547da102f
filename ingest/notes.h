#pragma once

#include <fmt/format.h>
#include <shardsage/io/quote.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

template <class... Args>
void add_note(Dataset& dataset, fmt::format_string<Args...> format, Args&&... args) {
  dataset.notes.push_back(fmt::format(format, std::forward<Args>(args)...));
}

// Formats the external id of the node at `input_index` for a message.
inline std::string format_node_id(const Dataset& dataset, int64_t input_index) {
  return dataset.names.empty() ? std::to_string(input_index) : quote_for_message(dataset.names[input_index]);
}

}  // namespace shardsage::ingest
