#include <fmt/format.h>
#include <shardsage/comm/job.h>
#include <shardsage/launch/process/job_output.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace shardsage {
namespace {

int parse_leading_integer(const char* text) { return static_cast<int>(std::strtol(text, nullptr, 10)); }

// Open MPI encloses each notice between two lines of dashes.
bool is_separator_line(std::string_view line) {
  return line.size() > 50 && line.find_first_not_of('-') == line.size() - 1;
}

// Such as libevent's "[warn] ...", "[host:1234] ..." and "[host][[1,0],2][btl_tcp.c:12] ...".
bool is_log_line(std::string_view line) {
  const std::string_view tag = line.substr(0, line.find_first_of(" \n"));
  return tag == "[warn]" ||
         (tag.starts_with('[') && tag.ends_with(']') && tag.find(':') != std::string_view::npos);
}

// mpirun and its ssh child both call setpgid for the child. The parent's call fails if the child is faster.
bool is_setpgid_race(std::string_view line) {
  return is_log_line(line) && line.find("plm:ssh: Warning: setpgid(") != std::string_view::npos;
}

// Searches `text` for `phrases` in order, and returns the word that follows each; empty if a phrase is
// missing.
std::vector<std::string> extract_words_after(std::string text,
                                             std::initializer_list<std::string_view> phrases) {
  std::ranges::replace(text, '\n', ' ');
  std::vector<std::string> words;
  size_t offset = 0;
  for (const std::string_view phrase : phrases) {
    offset = text.find(phrase, offset);
    if (offset == std::string::npos) return {};
    offset = std::min(text.find_first_not_of(' ', offset + phrase.size()), text.size());
    words.push_back(text.substr(offset, text.find(' ', offset) - offset));
  }
  return words;
}

}  // namespace

Failure make_launch_failure(std::string_view host) {
  return {fmt::format(
              "cannot start ranks on {}; check that ssh needs no password, that shardsage's libraries are "
              "at the same path everywhere, and that no firewall blocks the connection",
              host),
          kRejected};
}

std::string JobOutput::append(std::string_view bytes) {
  // Open MPI ends some notices with a zero byte.
  std::ranges::remove_copy(bytes, std::back_inserter(partial_line_), '\0');
  std::string visible_text;
  size_t begin = 0;
  for (size_t end = 0; (end = partial_line_.find('\n', begin)) != std::string::npos; begin = end + 1) {
    visible_text += filter_line(partial_line_.substr(begin, end + 1 - begin));
  }
  partial_line_.erase(0, begin);
  // A progress bar never ends its line, so a partial line is buffered only if it may need filtering.
  const bool may_need_filtering =
      partial_line_.starts_with('-') || partial_line_.find(kFailurePrefix[0]) != std::string::npos;
  return may_need_filtering || in_notice_ ? visible_text : visible_text + flush();
}

std::string JobOutput::flush() { return filter_line(std::exchange(partial_line_, "")); }

std::string JobOutput::filter_line(std::string line) {
  if (const size_t prefix_offset = line.find(kFailurePrefix); prefix_offset != std::string::npos) {
    if (status_) return "";
    status_ = parse_leading_integer(line.c_str() + prefix_offset + kFailurePrefix.size());
    const char* const separator = prefix_offset == 0 && at_line_start_ ? "" : "\n";
    line = line.substr(0, prefix_offset) + separator + line.substr(line.find(' ', prefix_offset) + 1);
  } else if (in_notice_ || is_separator_line(line) || is_log_line(line)) {
    in_notice_ ^= is_separator_line(line);
    if (!is_setpgid_race(line)) notices_ += line;
    return "";
  }
  if (!line.empty()) at_line_start_ = line.ends_with('\n');
  return line;
}

std::optional<Failure> JobOutput::diagnose_failure() const {
  if (auto words =
          extract_words_after(notices_, {"noticed that process rank", "on node", "exited on signal"});
      !words.empty()) {
    const int signal = parse_leading_integer(words[2].c_str());
    return Failure{
        fmt::format("rank {} on {} was ended by signal {} ({}){}", words[0], words[1], signal,
                    strsignal(signal),
                    signal == SIGKILL ? "; unless it was killed manually, the host ran out of memory" : ""),
        kFailed};
  }
  if (auto words = extract_words_after(notices_, {"lost communication", "Remote daemon:", "on node"});
      !words.empty()) {
    return Failure{fmt::format("host {} cannot be reached, or Open MPI's daemon on it has exited", words[2]),
                   kFailed};
  }
  if (auto words = extract_words_after(notices_, {"unable to launch", "Executable:", "Node:"});
      !words.empty()) {
    return Failure{fmt::format("host {} cannot run {}; install shardsage at the same path on every host",
                               words[2], words[1]),
                   kRejected};
  }
  if (auto words = extract_words_after(notices_, {"failed to report back", "Remote host:"}); !words.empty()) {
    return make_launch_failure(words[1]);
  }
  if (auto words = extract_words_after(notices_, {"unexpectedly disconnected", "Peer host:"});
      !words.empty()) {
    return Failure{fmt::format("a rank on {} has exited or cannot be reached", words[1]), kFailed};
  }
  return {};
}

}  // namespace shardsage
