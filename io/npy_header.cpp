#include <fmt/ranges.h>
#include <shardsage/io/npy_header.h>

namespace shardsage {

std::string make_npy_header(std::string_view type, const std::vector<int64_t>& shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreambleBytes = 10;  // magic, version, length
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", type,
                                   fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPreambleBytes + header.size()) % kAlignment, ' ').push_back('\n');
  return std::string("\x93NUMPY\x01") + '\0' + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

}  // namespace shardsage
