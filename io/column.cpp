#include <fmt/format.h>
#include <shardsage/io/column.h>
#include <shardsage/io/timestamps.h>

#include <cmath>
#include <iterator>
#include <limits>

namespace shardsage::ingest {
namespace {

void append_integer(int64_t number, std::string& text) {
  const fmt::format_int digits(number);
  text.append(digits.data(), digits.size());
}

void append_cell(const Column& column, int64_t row, std::string& text) {
  if (column.is_null(row)) return;
  if (column.type == ValueType::real) {
    // Ids that pandas converted to floats must still match their integer form.
    const double number = column.reals[row];
    if (number == std::trunc(number) && std::abs(number) < 0x1p63)
      return append_integer(static_cast<int64_t>(number), text);
    fmt::format_to(std::back_inserter(text), "{}", number);
  } else if (column.type == ValueType::list) {
    text += '[';
    for (int64_t item = column.integers[row]; item < column.integers[row + 1]; ++item) {
      if (item > column.integers[row]) text += ',';
      text += column.items->is_null(item) ? "nan" : (*column.items)[item];
    }
    text += ']';
  } else if (column.type == ValueType::integer) {
    append_integer(column.integers[row], text);
  } else if (column.type == ValueType::boolean) {
    text += column.integers[row] != 0 ? "true" : "false";
  } else {
    text += format_time(column.integers[row]);
  }
}

}  // namespace

int64_t Column::size() const {
  if (type == ValueType::text || type == ValueType::other) return std::ssize(cells);
  if (type == ValueType::real) return std::ssize(reals);
  return std::ssize(integers) - int{type == ValueType::list};
}

double Column::get_number(int64_t row) const {
  if (type == ValueType::real) return reals[row];
  return is_null(row) ? std::numeric_limits<double>::quiet_NaN() : static_cast<double>(integers[row]);
}

const Cells& Column::text() const {
  if (std::ssize(cells) != size())
    format_cells(size(), [&](int64_t row, std::string& text) { append_cell(*this, row, text); });
  return cells;
}

}  // namespace shardsage::ingest
