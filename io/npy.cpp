#include <c10/util/Half.h>
#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/io/npy.h>
#include <shardsage/io/unicode.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

namespace shardsage::ingest {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";

struct NpyHeader {
  std::string text;
  int64_t data_offset = 0;

  // Returns the text that follows 'key': in the header's Python dict literal, or "" if `key` is absent.
  std::string_view find_value(std::string_view key) const {
    const size_t colon = text.find(':', text.find(key));
    const size_t value = colon == std::string::npos ? colon : text.find_first_not_of(' ', colon + 1);
    return value == std::string::npos ? "" : std::string_view(text).substr(value);
  }

  std::string_view get_type_code() const {
    const std::string_view rest = find_value("descr");
    if (!rest.starts_with('\'') && !rest.starts_with('"')) return "";
    return rest.substr(1, rest.find(rest[0], 1) - 1);
  }
};

NpyHeader read_header(const ByteSource& npy) {
  constexpr int64_t kMaxHeaderBytes = 1 << 16;
  const std::string prefix = read_prefix(npy, 12);
  require(prefix.starts_with(kMagic), "{} is not a .npy file", npy.name);
  require(prefix.size() == 12, "{} is truncated inside its header", npy.name);
  require(prefix[6] >= 1 && prefix[6] <= 3, "{} has the unknown .npy version {}", npy.name, int{prefix[6]});
  const int preamble_bytes = prefix[6] == 1 ? 10 : 12;
  int64_t length = 0;
  std::memcpy(&length, &prefix[8], preamble_bytes - 8);
  require(length <= kMaxHeaderBytes, "{} declares a header of {} bytes; the limit is {}", npy.name, length,
          kMaxHeaderBytes);
  const std::string header_bytes = read_prefix(npy, preamble_bytes + length);
  require(std::ssize(header_bytes) == preamble_bytes + length, "{} is truncated inside its header", npy.name);
  return {header_bytes.substr(preamble_bytes), preamble_bytes + length};
}

std::optional<NpyArray::Type> parse_type(std::string_view code) {
  int32_t count = 0;
  if (code.size() < 3 ||
      std::from_chars(code.data() + 2, code.data() + code.size(), count).ec != std::errc()) {
    return std::nullopt;
  }
  const char kind = code[1];
  const bool is_word_size = count == 1 || count == 2 || count == 4 || count == 8;
  const bool is_supported = (kind == 'b' && count == 1) || ((kind == 'i' || kind == 'u') && is_word_size) ||
                            (kind == 'f' && is_word_size && count > 1) ||
                            ((kind == 'S' || kind == 'U') && count > 0);
  if (!is_supported) return std::nullopt;
  return NpyArray::Type{kind, int64_t{count} * (kind == 'U' ? 4 : 1), code[0] == '>'};
}

std::vector<int64_t> parse_shape(std::string_view text, const std::string& name) {
  require(text.starts_with('(') && text.find(')') != std::string::npos, "{} has no shape in its header",
          name);
  std::vector<int64_t> shape;
  for (size_t position = 1; text[position = text.find_first_not_of(" ,L", position)] != ')';) {
    int64_t extent = -1;
    position = std::from_chars(text.data() + position, text.data() + text.size(), extent).ptr - text.data();
    require(extent >= 0, "{} has a corrupt shape in its header", name);
    shape.push_back(extent);
  }
  return shape;
}

template <class From, class To>
void convert_elements(const std::byte* raw, std::span<To> out, int64_t begin, const std::string& name) {
  for (size_t i = 0; i < out.size(); ++i) {
    From stored;
    std::memcpy(static_cast<void*>(&stored), raw + i * sizeof(From), sizeof(From));
    const auto value = static_cast<std::conditional_t<std::is_same_v<From, c10::Half>, float, From>>(stored);
    if constexpr (std::is_integral_v<To> && !std::is_integral_v<From>) {
      require(value == std::trunc(value) && std::abs(value) < 0x1p63,
              "{}: element {} is {}, which is not an integer", name, begin + i, value);
    } else if constexpr (std::is_integral_v<To> && std::is_same_v<From, uint64_t>) {
      require(value >> 63 == 0, "{}: element {} is {}, which is too large for int64", name, begin + i, value);
    }
    out[i] = static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
  }
}

template <class To>
auto select_converter(NpyArray::Type type) {
  const int log2_bytes = std::countr_zero(static_cast<uint64_t>(type.bytes));
  if (type.kind == 'f')
    return std::array{convert_elements<c10::Half, To>, convert_elements<float, To>,
                      convert_elements<double, To>}[log2_bytes - 1];
  if (type.kind == 'i') {
    return std::array{convert_elements<int8_t, To>, convert_elements<int16_t, To>,
                      convert_elements<int32_t, To>, convert_elements<int64_t, To>}[log2_bytes];
  }
  return std::array{convert_elements<uint8_t, To>, convert_elements<uint16_t, To>,
                    convert_elements<uint32_t, To>, convert_elements<uint64_t, To>}[log2_bytes];
}

void swap_bytes(std::span<std::byte> raw, int64_t word_bytes) {
  for (auto position = raw.begin(); position != raw.end(); position += word_bytes)
    std::reverse(position, position + word_bytes);
}

}  // namespace

bool is_npy(const ByteSource& source) { return read_prefix(source, kMagic.size()) == kMagic; }

bool NpyArray::has_supported_dtype(const ByteSource& npy) {
  return parse_type(read_header(npy).get_type_code()).has_value();
}

NpyArray::NpyArray(const ByteSource& npy) : name_(npy.name) {
  const NpyHeader header = read_header(npy);
  const std::string_view code = header.get_type_code();
  require(code != "|O", "{} holds pickled Python objects, which are never loaded; save it as numbers or text",
          name_);
  const std::optional<Type> type = parse_type(code);
  require(type.has_value(), "{} has the element type {:?}; expected numbers, booleans or text", name_, code);
  type_ = *type;
  shape_ = parse_shape(header.find_value("shape"), name_);
  require(shape_.size() <= 2, "{} has the shape {}; expected a vector or a matrix", name_, format_shape());
  fortran_order_ = header.find_value("fortran_order").starts_with("True") && shape_.size() == 2;
  data_offset_ = header.data_offset;
  const double expected_bytes =
      static_cast<double>(row_count()) * static_cast<double>(column_count()) * type_.bytes + data_offset_;
  require(expected_bytes <= static_cast<double>(npy.size),
          "{} is truncated: it has {} bytes and its shape {} requires {:.0f}", name_, npy.size,
          format_shape(), expected_bytes);
  size_ = row_count() * column_count();
  read_at_ = make_seekable(npy).read_at;
}

NpyArray::NpyArray(std::string name, Type type, std::vector<int64_t> shape, ReadAt read_at)
    : name_(std::move(name)),
      type_(type),
      shape_(std::move(shape)),
      size_(row_count() * column_count()),
      read_at_(std::move(read_at)) {}

std::string NpyArray::format_shape() const { return fmt::format("({})", fmt::join(shape_, ", ")); }

template <class T>
void NpyArray::read(int64_t begin, std::span<T> out) const {
  require(!is_text(), "{} holds text; expected numbers", name_);
  if (type_.kind == (std::is_integral_v<T> ? 'i' : 'f') && type_.bytes == sizeof(T) && !type_.big_endian) {
    read_at_(data_offset_ + begin * type_.bytes, std::as_writable_bytes(out));
    return;
  }
  std::array<std::byte, 1 << 16> buffer;
  while (!out.empty()) {
    const int64_t count = std::min(std::ssize(out), std::ssize(buffer) / type_.bytes);
    const std::span raw = std::span(buffer).first(count * type_.bytes);
    read_at_(data_offset_ + begin * type_.bytes, raw);
    if (type_.big_endian) swap_bytes(raw, type_.bytes);
    select_converter<T>(type_)(raw.data(), out.first(count), begin, name_);
    out = out.subspan(count);
    begin += count;
  }
}

template <class T>
void NpyArray::read_rows(int64_t begin, std::span<T> out) const {
  if (out.empty()) return;
  const int64_t row_length = column_count();
  if (!fortran_order_) return read(begin * row_length, out);
  std::vector<T> column_values(out.size() / row_length);
  for (int64_t column = 0; column < row_length; ++column) {
    read<T>(column * row_count() + begin, column_values);
    for (size_t row = 0; row < column_values.size(); ++row)
      out[row * row_length + column] = column_values[row];
  }
}

template void NpyArray::read(int64_t, std::span<int64_t>) const;
template void NpyArray::read(int64_t, std::span<float>) const;
template void NpyArray::read(int64_t, std::span<double>) const;
template void NpyArray::read_rows(int64_t, std::span<int64_t>) const;
template void NpyArray::read_rows(int64_t, std::span<float>) const;
template void NpyArray::read_rows(int64_t, std::span<double>) const;

std::vector<std::string> NpyArray::read_strings() const {
  std::vector<std::string> result;
  result.reserve(size_);
  if (!is_text()) {
    for (const int64_t value : read_values<int64_t>()) result.push_back(std::to_string(value));
    return result;
  }
  std::vector<std::byte> data(size_ * type_.bytes);
  read_at_(data_offset_, data);
  if (type_.kind == 'U' && type_.big_endian) swap_bytes(data, 4);
  for (int64_t i = 0; i < size_; ++i) {
    const int64_t storage_index = fortran_order_ ? i % column_count() * row_count() + i / column_count() : i;
    const std::span raw = std::span(data).subspan(storage_index * type_.bytes, type_.bytes);
    std::string text = type_.kind == 'U' ? convert_utf32_to_utf8(raw)
                                         : std::string(reinterpret_cast<const char*>(raw.data()), raw.size());
    result.push_back(text.substr(0, text.find_last_not_of('\0') + 1));
  }
  return result;
}

}  // namespace shardsage::ingest
