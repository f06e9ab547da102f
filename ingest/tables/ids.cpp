#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/quote.h>
#include <shardsage/io/unicode.h>

#include <cmath>

namespace shardsage::ingest {
namespace {

std::string canonicalize_id(std::string_view id, std::string_view origin) {
  if (const std::optional<int64_t> number = parse_float_id(id)) return std::to_string(*number);
  std::string text = normalize_nfc(id, origin);
  for (const std::string_view space : {"\u00a0", "  "}) {
    for (size_t offset = 0; (offset = text.find(space, offset)) != text.npos;)
      text.replace(offset, space.size(), " ");
  }
  return text;
}

}  // namespace

std::optional<int64_t> parse_float_id(std::string_view id) {
  if (id.find_first_of(".+") == id.npos || id.starts_with('+')) return {};
  const std::optional<double> number = parse_number(id);
  if (!number || *number != std::trunc(*number) || !(std::abs(*number) < 0x1p53)) return {};
  return static_cast<int64_t>(*number);
}

void add_row_ids(const Table& table, const RowBatch& rows, int column, IdTable& ids) {
  const int64_t first_index = ids.size();
  if (column < 0) {
    ids.add(make_sequential_ids(first_index, rows.size()));
    return;
  }
  const std::vector<InputIndex> input_indices = ids.add(rows.columns[column]);
  const InputIndex empty_index = ids.find("");
  for (int64_t row = 0; row < rows.size(); ++row) {
    if (input_indices[row] == empty_index)
      fail("{}: the id is empty", table.format_cell_location(rows.row_numbers[row], column));
    if (input_indices[row] == first_index + row) continue;
    fail("{}: the id {} is in an earlier row too; each node must have one row (or name the ids with {})",
         table.format_cell_location(rows.row_numbers[row], column),
         quote_for_message(rows.columns[column][row]), "id-column"_option);
  }
}

bool is_canonical_integer(std::string_view id) {
  const std::string_view digits = id.substr(id.starts_with('-') ? 1 : 0);
  return !digits.empty() && (digits[0] != '0' || id == "0") && std::ranges::all_of(digits, is_digit) &&
         (digits.size() < 19 || parse_integer(id));
}

bool are_canonical_integers(const IdTable& ids) {
  for (InputIndex input_index = 0; input_index < ids.size(); ++input_index) {
    if (!is_canonical_integer(ids.names()[input_index])) return false;
  }
  return true;
}

std::vector<InputIndex> respell_float_ids(IdTable& ids) {
  bool has_float_id = false;
  for (InputIndex input_index = 0; input_index < ids.size(); ++input_index) {
    const std::string_view id = ids.names()[input_index];
    if (is_canonical_integer(id) || is_missing(id)) continue;
    if (!parse_float_id(id)) return {};
    has_float_id = true;
  }
  if (!has_float_id) return {};
  IdTable respelled;
  std::vector<InputIndex> new_indices;
  for (InputIndex input_index = 0; input_index < ids.size(); ++input_index) {
    const std::string_view id = ids.names()[input_index];
    const std::optional<int64_t> number = parse_float_id(id);
    new_indices.push_back(number ? respelled.add(std::to_string(*number)) : respelled.add(id));
  }
  ids = std::move(respelled);
  return new_indices;
}

void check_equivalent_ids(const IdTable& ids, std::string_view origin, std::vector<std::string>& notes) {
  constexpr size_t kMaxExamples = 3;
  const auto is_plain = [](unsigned char c) { return c > ' ' && c < 0x80 && c != '.' && c != '+'; };
  int64_t duplicate_count = 0;
  std::vector<std::string> examples;
  for (InputIndex input_index = 0; input_index < ids.size(); ++input_index) {
    const std::string_view id = ids.names()[input_index];
    if (is_missing(id)) {
      notes.push_back(fmt::format("check the ids: {} is treated as a node id, and not as a missing value",
                                  quote_for_message(id)));
    }
    if (std::ranges::all_of(id, is_plain)) continue;
    const std::string canonical_id = canonicalize_id(id, origin);
    if (canonical_id == id || ids.find(canonical_id) < 0) continue;
    ++duplicate_count;
    if (examples.size() < kMaxExamples)
      examples.push_back(fmt::format("{} and {}", quote_for_message(id), quote_for_message(canonical_id)));
  }
  if (duplicate_count == 0) return;
  require(duplicate_count < 3 || 8 * duplicate_count < ids.size(),
          "{}: {} ids have two representations, such as {}; use one consistently", origin, duplicate_count,
          examples[0]);
  notes.push_back(fmt::format("check the ids: {} look alike, but are treated as different nodes",
                              fmt::join(examples, "; ")));
}

}  // namespace shardsage::ingest
