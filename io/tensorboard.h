// Serializes TensorBoard event files: a sequence of TFRecords, each holding a tensorflow.Event message.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace shardsage {

std::string make_event_file_header();

// Returns an event with one scalar for each number in a `line` of metrics.jsonl. The tag is the number's JSON
// path, such as "valid/accuracy".
std::string make_scalar_event(const nlohmann::json& line);

// Returns the length in bytes of the complete records at the start of an event file.
size_t measure_complete_records(std::string_view bytes);

// Returns an event that makes TensorBoard discard the events that it has read for steps >= `first_step`.
std::string make_restart_event(int64_t first_step);

}  // namespace shardsage
