// Reads text files as UTF-8 without a byte-order mark.
#pragma once

#include <shardsage/io/bytes.h>

namespace shardsage::ingest {

// Removes the byte-order mark, and transcodes the source if the mark indicates UTF-16.
ByteSource transcode_to_utf8(const ByteSource& source);

// Replaces each sequence of spaces and tabs outside quotes with one space, and removes those at the start and
// end of a line.
ByteSource collapse_whitespace(const ByteSource& source);

// A sliding window over a text source. A newline is appended if the text does not end with one.
class TextWindow {
 public:
  explicit TextWindow(const ByteSource& source) : reader_(source.open()), source_size_(source.size) {}

  std::string_view view() const { return std::string_view(buffer_).substr(begin_); }
  void advance(size_t bytes) { begin_ += bytes; }
  // Appends up to `bytes` bytes to the window. Returns false if the end of the source was already reached.
  bool extend(size_t bytes = 1 << 20);

 private:
  ByteReader reader_;
  size_t source_size_;
  std::string buffer_;
  size_t begin_ = 0;
  bool is_exhausted_ = false;
  char last_byte_ = '\n';
};

// Reads a text file of whitespace-separated numbers line by line. Lines that start with % are comments.
class NumericLineReader {
 public:
  explicit NumericLineReader(const ByteSource& source);

  // Advances to the next line that is not a comment. Returns false at the end of the file.
  bool next_line();
  // Like next_line(), but also skips empty lines.
  bool next_nonempty_line();
  // Consumes many lines and returns them as chunks that threads can parse in parallel. Returns no chunks at
  // the end of the file.
  std::vector<NumericLineReader> read_chunks();
  // Whether the current line has no more tokens.
  bool is_at_line_end() const { return remaining_line_.empty(); }
  // Parses the next token of the current line. `description` names the value in an error message. An integer
  // must be in [min_value, max_value].
  int64_t read_integer(std::string_view description, int64_t min_value, int64_t max_value);
  float read_float(std::string_view description);
  // An upper bound on the number of tokens in the file, derived from its size.
  int64_t max_token_count() const { return max_token_count_; }
  // Formats the current location for a message, such as "a.graph, line 7".
  std::string format_location() const;

 private:
  NumericLineReader(std::string name, std::string_view text, int64_t preceding_line_count);
  bool extend_window(size_t line_bytes);
  std::string_view read_token();

  std::string name_;
  int64_t max_token_count_ = 0;
  TextWindow window_;
  std::string_view remaining_line_;
  int64_t line_number_ = 0;
};

}  // namespace shardsage::ingest
