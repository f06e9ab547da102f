#include <shardsage/base/error.h>
#include <shardsage/base/parallel.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/text.h>
#include <shardsage/io/utf.h>

#include <charconv>

namespace shardsage::ingest {
namespace {

// Transforms a stream chunk by chunk. An empty chunk marks the end of the stream.
using ChunkFilter = std::function<std::string(std::string_view chunk)>;

ByteSource apply_filter(const ByteSource& source, const ChunkFilter& filter) {
  const auto open = [=] {
    return [reader = source.open(), convert = filter, pending = std::string(),
            is_exhausted = false](std::span<char> out) mutable {
      std::string chunk;
      while (pending.size() < out.size() && !is_exhausted) {
        chunk.resize(1 << 16);
        chunk.resize(reader(chunk));
        is_exhausted = chunk.empty();
        pending += convert(chunk);
      }
      const size_t count = pending.copy(out.data(), out.size());
      pending.erase(0, count);
      return count;
    };
  };
  return {.name = source.name, .open = open};
}

ChunkFilter make_utf16_filter(const std::string& name, bool big_endian) {
  return [=, code_units = std::u16string()](std::string_view chunk) mutable {
    require(chunk.size() % 2 == 0, "{} ends in the middle of a UTF-16 character", name);
    for (size_t i = 0; i < chunk.size(); i += 2) {
      const auto low = static_cast<uint8_t>(chunk[i + int{big_endian}]);
      const auto high = static_cast<uint8_t>(chunk[i + int{!big_endian}]);
      code_units += static_cast<char16_t>(high << 8 | low);
    }
    // A trailing high surrogate is kept until the next chunk supplies its low surrogate.
    const size_t complete_unit_count =
        code_units.size() - int{!chunk.empty() && (code_units.back() & 0xfc00) == 0xd800};
    const std::optional<std::string> text =
        convert_utf16_to_utf8(std::u16string_view(code_units).substr(0, complete_unit_count));
    require(text.has_value(), "{} has a UTF-16 byte-order mark but is not valid UTF-16", name);
    code_units.erase(0, complete_unit_count);
    return *text;
  };
}

ByteSource skip_prefix(const ByteSource& source, size_t bytes) {
  const auto open = [=] {
    ByteReader reader = source.open();
    std::string prefix(bytes, '\0');
    reader(prefix);
    return reader;
  };
  return {.name = source.name, .open = open};
}

std::string_view trim_to_complete_lines(std::string_view text) {
  // A trailing CR may be the first byte of a CR LF sequence.
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text.substr(0, text.find_last_of("\r\n") + 1);
}

int64_t count_lines(std::string_view lines) {
  int count = 1;
#pragma omp simd reduction(+ : count)
  for (size_t i = 1; i < lines.size(); ++i)
    count += int{lines[i - 1] == '\n'} | (int{lines[i - 1] == '\r'} & int{lines[i] != '\n'});
  return count;
}

}  // namespace

ByteSource transcode_to_utf8(const ByteSource& source) {
  const std::string prefix = read_prefix(source, 3);
  if (prefix == "\xef\xbb\xbf") return skip_prefix(source, 3);
  if (!prefix.starts_with("\xff\xfe") && !prefix.starts_with("\xfe\xff")) return source;
  return apply_filter(skip_prefix(source, 2), make_utf16_filter(source.name, prefix[0] == '\xfe'));
}

ByteSource collapse_whitespace(const ByteSource& source) {
  struct State {
    bool line_started = false;
    bool after_whitespace = false;
    bool quoted_cell = false;
    bool in_quotes = false;
  };
  return apply_filter(source, [saved_state = State()](std::string_view chunk) mutable {
    std::string text(chunk.size() + 1, '\0');
    char* out = text.data();
    State state = saved_state;
    for (const char c : chunk) {
      if (c == '\n' || c == '\r') {
        state = {};
      } else if ((c == ' ' || c == '\t') && !state.in_quotes) {
        state.after_whitespace = state.line_started;
        continue;
      } else {
        if (state.after_whitespace) *out++ = ' ';
        if (state.after_whitespace || !state.line_started) state.quoted_cell = c == '"';
        if (c == '"' && state.quoted_cell) state.in_quotes = !state.in_quotes;
        state.line_started = true;
        state.after_whitespace = false;
      }
      *out++ = c;
    }
    saved_state = state;
    text.resize(out - text.data());
    return text;
  });
}

bool TextWindow::extend(size_t bytes) {
  if (is_exhausted_) return false;
  if (source_size_ > 0) bytes = std::min(bytes, source_size_ + 1);
  buffer_.erase(0, std::exchange(begin_, 0));
  const size_t retained_bytes = buffer_.size();
  buffer_.resize(retained_bytes + bytes);
  const size_t bytes_read = reader_(std::span(buffer_).subspan(retained_bytes));
  buffer_.resize(retained_bytes + bytes_read);
  if (bytes_read > 0) last_byte_ = buffer_.back();
  is_exhausted_ = bytes_read < bytes;
  if (is_exhausted_ && last_byte_ != '\n') buffer_ += '\n';
  return true;
}

NumericLineReader::NumericLineReader(const ByteSource& source)
    : name_(source.name),
      max_token_count_(open_decompressed(source).read_at ? source.size / 2 + 1 : int64_t{1} << 40),
      window_(transcode_to_utf8(open_decompressed(source))) {}

NumericLineReader::NumericLineReader(std::string name, std::string_view text, int64_t preceding_line_count)
    : name_(std::move(name)),
      window_(make_memory_source(name_, std::string(text))),
      line_number_(preceding_line_count) {}

bool NumericLineReader::extend_window(size_t line_bytes) {
  // A METIS line lists all of a node's neighbors, so it may be far longer than a table's row.
  constexpr size_t kMaxNumericLineBytes = 256 << 20;
  require(line_bytes <= kMaxNumericLineBytes, "{}, line {} is longer than the limit of {} bytes", name_,
          line_number_ + 1, kMaxNumericLineBytes);
  return window_.extend(std::max<size_t>(line_bytes, 1 << 20));
}

std::vector<NumericLineReader> NumericLineReader::read_chunks() {
  std::vector<NumericLineReader> chunks;
  while (std::ssize(chunks) < 4 * get_thread_count()) {
    const std::string_view text = trim_to_complete_lines(window_.view());
    if (text.empty()) {
      if (extend_window(window_.view().size())) continue;
      break;
    }
    chunks.push_back({name_, text, line_number_});
    line_number_ += count_lines(text);
    window_.advance(text.size());
  }
  return chunks;
}

bool NumericLineReader::next_line() {
  do {
    const auto find_line_end = [&] {
      const std::string_view text = window_.view();
      return static_cast<size_t>(std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) -
                                 text.begin());
    };
    // The window must include one byte past the line end, to distinguish CR from CR LF.
    size_t end = find_line_end();
    while (end + 1 >= window_.view().size() && extend_window(end)) end = find_line_end();
    const std::string_view text = window_.view();
    remaining_line_ = {};
    if (text.empty()) return false;
    remaining_line_ = trim(text.substr(0, end));
    window_.advance(end + (text.substr(end).starts_with("\r\n") ? 2 : 1));
    ++line_number_;
  } while (remaining_line_.starts_with('%'));
  return true;
}

bool NumericLineReader::next_nonempty_line() {
  while (next_line()) {
    if (!is_at_line_end()) return true;
  }
  return false;
}

std::string_view NumericLineReader::read_token() {
  const std::string_view token(remaining_line_.begin(), std::ranges::find_if(remaining_line_, [](char c) {
                                 return c == ' ' || c == '\t';
                               }));
  remaining_line_ = trim(remaining_line_.substr(token.size()));
  return token;
}

int64_t NumericLineReader::read_integer(std::string_view description, int64_t min_value, int64_t max_value) {
  // Fast path for the common case: an unsigned integer, followed by the end of the line or by one space and a
  // digit.
  uint32_t fast_value = 0;
  const auto [end, error] = std::from_chars(remaining_line_.begin(), remaining_line_.end(), fast_value);
  const std::string_view suffix(end, remaining_line_.end());
  if (error == std::errc() && fast_value >= min_value && fast_value <= max_value &&
      (suffix.empty() || (suffix.size() > 1 && suffix[0] == ' ' && is_digit(suffix[1])))) {
    remaining_line_ = suffix.substr(suffix.empty() ? 0 : 1);
    return fast_value;
  }
  const std::string_view text = read_token();
  const std::optional<int64_t> value = parse_integer(text);
  if (!value || *value < min_value || *value > max_value) {
    fail("{}: {} is {}, and must be an integer from {} to {}", format_location(), description,
         quote_for_message(text), min_value, max_value);
  }
  return *value;
}

float NumericLineReader::read_float(std::string_view description) {
  const std::string_view text = read_token();
  const std::optional<float> value = parse_finite(text);
  if (!value)
    fail("{}: {} is {}, and must be a finite number", format_location(), description,
         quote_for_message(text));
  return *value;
}

std::string NumericLineReader::format_location() const {
  return fmt::format("{}, line {}", name_, line_number_);
}

}  // namespace shardsage::ingest
