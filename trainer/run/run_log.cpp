#include <shardsage/base/output_file.h>
#include <shardsage/io/tensorboard.h>
#include <shardsage/trainer/run/run_log.h>

namespace shardsage {
namespace {

// Returns the file's new length.
int64_t append_to_file(const Path& path, const std::string& bytes) {
  const File file = File::open_for_update(path);
  file.write(file.size(), std::as_bytes(std::span(bytes)));
  return file.size();
}

}  // namespace

int64_t RunLog::start(std::optional<int64_t> log_bytes) {
  const std::string old_text = log_bytes && exists(get_metrics_path()) ? read_text(get_metrics_path()) : "";
  const std::string_view text = std::string_view(old_text).substr(0, log_bytes.value_or(0));
  size_t intact_bytes = 0;
  for (size_t end = 0; (end = text.find('\n', intact_bytes)) != text.npos; intact_bytes = end + 1) {
    auto line = nlohmann::json::parse(text.substr(intact_bytes, end - intact_bytes), nullptr,
                                      /*allow_exceptions=*/false);
    if (!line.contains("step")) break;
    lines_.push_back(std::move(line));
  }
  write_text(get_metrics_path(), text.substr(0, intact_bytes));
  if (log_bytes && exists(get_events_path()) && !is_empty(get_events_path())) {
    continue_event_file(/*has_dropped_lines=*/intact_bytes < old_text.size());
  } else {
    create_event_file();
  }
  return static_cast<int64_t>(intact_bytes);
}

void RunLog::create_event_file() const {
  std::string events = make_event_file_header();
  for (const nlohmann::json& line : lines_) events += make_scalar_event(line);
  // Written directly, since TensorBoard would mistake a temporary file for an event file.
  remove(get_events_path());
  File::create(get_events_path()).write(0, std::as_bytes(std::span(events)));
}

// Modifies the file in place, since a running TensorBoard would not detect a new file with the same name.
void RunLog::continue_event_file(bool has_dropped_lines) const {
  resize_file(get_events_path(), measure_complete_records(read_text(get_events_path())));
  if (!has_dropped_lines) return;
  const std::string restart =
      make_restart_event(lines_.empty() ? 0 : lines_.back()["step"].get<int64_t>() + 1);
  // Written twice, since TensorBoard's Python loader ignores a run's first restart event.
  append_to_file(get_events_path(), restart + restart);
}

int64_t RunLog::append(const nlohmann::json& line) {
  const std::string text = line.dump();
  // Round-trips through JSON, so that the record equals what a resumed run would read: NaN becomes null.
  lines_.push_back(nlohmann::json::parse(text));
  append_to_file(get_events_path(), make_scalar_event(line));
  return append_to_file(get_metrics_path(), text + "\n");
}

void RunLog::sync() const { File::open_for_update(get_metrics_path()).close(); }

}  // namespace shardsage
