#include <shardsage/base/checksum.h>
#include <shardsage/ingest/encoders/category_encoder.h>
#include <shardsage/ingest/encoders/lists.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/unicode.h>

#include <cctype>
#include <cmath>
#include <numeric>

namespace shardsage::ingest {
namespace {

// Up to this many values, each has a feature however rare it is.
constexpr int64_t kMaxSmallCardinality = 32;
constexpr int64_t kMaxOneHotCardinality = 1000;
constexpr size_t kMaxStatisticsKeys = 1 << 18;

// pandas writes the codes of a column with missing values as floats, such as 5411.0.
std::string normalize_category(std::string_view value, std::string_view origin) {
  if (value.ends_with(".0") && is_canonical_integer(value.substr(0, value.size() - 2)))
    value.remove_suffix(2);
  return normalize_nfc(value, origin);
}

void append_token_buckets(std::string_view text, int64_t bucket_count, std::vector<int32_t>& buckets) {
  std::string token;
  for (size_t i = 0; i <= text.size(); ++i) {
    const unsigned char c = i < text.size() ? text[i] : ' ';
    if (std::isalnum(c) != 0 || c >= 0x80) {
      token += static_cast<char>(std::tolower(c));
    } else if (!token.empty()) {
      buckets.push_back(static_cast<int32_t>(compute_checksum(token) % bucket_count));
      token.clear();
    }
  }
}

// If the items of lists are dense indices, each index up to the largest gets a feature.
void fill_index_range(std::vector<std::string>& categories) {
  int64_t max_index = -1;
  for (const std::string& category : categories) {
    if (!is_canonical_integer(category) || category[0] == '-') return;
    max_index = std::max(max_index, parse_integer(category).value_or(0));
  }
  if (max_index >= 2 * std::ssize(categories)) return;
  categories.clear();
  for (int64_t index = 0; index <= max_index; ++index) categories.push_back(std::to_string(index));
}

IdTable make_lookup_table(const std::vector<std::string>& keys) {
  IdTable table;
  for (const std::string& key : keys) table.add(key);
  return table;
}

}  // namespace

std::span<const int32_t> CategoryEncoder::get_codes(int64_t row) const {
  if (indptr_.size() == 1) return std::span(codes_).subspan(row, 1);
  return std::span(codes_).subspan(indptr_[row], indptr_[row + 1] - indptr_[row]);
}

void CategoryEncoder::add(const ColumnEncoding& encoding, const Column& column) {
  if (encoding.kind == EncoderKind::category) {
    const std::vector<InputIndex> codes = values_.add(column);
    codes_.insert(codes_.end(), codes.begin(), codes.end());
    return;
  }
  const bool is_list = encoding.kind == EncoderKind::multi_category && column.type == ValueType::list;
  const std::vector<InputIndex> item_codes = is_list ? values_.add(*column.items) : std::vector<InputIndex>();
  std::vector<double> indices;
  for (int64_t row = 0; row < column.size(); ++row) {
    if (is_list) {
      const int64_t end = column.integers[column.is_null(row) ? row : row + 1];
      codes_.insert(codes_.end(), item_codes.begin() + column.integers[row], item_codes.begin() + end);
    } else if (encoding.kind == EncoderKind::text) {
      if (!is_missing(column[row])) append_token_buckets(column[row], encoding.dimension, codes_);
    } else if (parse_vector(column[row], indices)) {
      for (const double index : indices) codes_.push_back(values_.add(fmt::to_string(index)));
    } else {
      for (const std::string_view item : split_list(column[row], encoding.splits_on_commas))
        codes_.push_back(values_.add(item));
    }
    indptr_.push_back(std::ssize(codes_));
  }
}

void CategoryEncoder::fit(ColumnEncoding& encoding, const FitInput& input, std::string_view origin) const {
  if (encoding.kind == EncoderKind::text) return;
  const bool is_list = encoding.kind == EncoderKind::multi_category;
  IdTable names;
  std::vector<int32_t> normalized_codes;
  for (InputIndex code = 0; code < values_.size(); ++code)
    normalized_codes.push_back(names.add(normalize_category(values_.names()[code], origin)));
  const int64_t row_count = is_list ? std::ssize(indptr_) - 1 : std::ssize(codes_);
  std::vector<int64_t> counts(names.size());
  int64_t included_count = 0;
  for (int64_t row = 0; row < row_count; ++row) {
    if (!input.is_included.empty() && input.is_included[row] == 0) continue;
    ++included_count;
    for (const int32_t code : get_codes(row)) ++counts[normalized_codes[code]];
  }
  // Most frequent first. Ties are ordered by name, so that the order of the rows has no effect.
  std::vector<int32_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](int32_t code) { return counts[code] == 0 || names.names()[code].empty(); });
  std::ranges::sort(order, {}, [&](int32_t code) { return std::pair(-counts[code], names.names()[code]); });

  const int64_t cardinality = std::ssize(order);
  const int64_t min_count = cardinality <= kMaxSmallCardinality ? 1
                            : cardinality <= kMaxOneHotCardinality || is_list
                                ? 3
                                : std::max<int64_t>(5, included_count / 1000);
  for (const int32_t code : order) {
    if (counts[code] < min_count ||
        std::ssize(encoding.categories) == (is_list ? 4 : 1) * kMaxOneHotCardinality)
      break;
    encoding.categories.emplace_back(names.names()[code]);
  }
  encoding.has_other_bucket = std::ssize(encoding.categories) < cardinality;
  if (is_list) fill_index_range(encoding.categories);
  std::ranges::sort(encoding.categories);
  encoding.dimension = std::ssize(encoding.categories) + int{encoding.has_other_bucket};
  if (is_list || cardinality <= kMaxSmallCardinality) return;

  std::erase_if(order, [&](int32_t code) { return counts[code] < 2; });
  order.resize(std::min(order.size(), kMaxStatisticsKeys));
  if (order.empty()) return;
  std::vector<int32_t> codes = codes_;
  for (int32_t& code : codes) code = normalized_codes[code];
  for (const int32_t code : order) encoding.statistics_keys.emplace_back(names.names()[code]);
  encoding.statistics = fit_category_statistics({codes, input.folds, counts, order}, input.training);
  encoding.dimension += std::ssize(encoding.statistics) / 2 / kFoldCount / std::ssize(order);
}

int64_t CategoryEncoder::finish(const ColumnEncoding& encoding, std::string_view origin) {
  const IdTable categories = make_lookup_table(encoding.categories);
  const IdTable statistics_keys = make_lookup_table(encoding.statistics_keys);
  statistics_ = decode_category_statistics(encoding.statistics);
  for (InputIndex code = 0; code < values_.size(); ++code) {
    const std::string_view value = values_.names()[code];
    const std::string name = normalize_category(value, origin);
    int32_t feature = categories.find(categories.find(value) >= 0 ? value : name);
    if (feature < 0 && !value.empty() && encoding.has_other_bucket) feature = categories.size();
    feature_indices_.push_back(feature);
    statistics_rows_.push_back(statistics_keys.find(name));
  }
  const InputIndex empty_code = values_.find("");
  values_ = {};
  if (encoding.kind == EncoderKind::text) return 0;
  return std::ranges::count_if(
      codes_, [&](int32_t code) { return feature_indices_[code] < 0 && code != empty_code; });
}

void CategoryEncoder::expand_row(const ColumnEncoding& encoding, int64_t row, int fold, float* out) const {
  const std::span<const int32_t> codes = get_codes(row);
  for (const int32_t code : codes) {
    if (encoding.kind == EncoderKind::text) {
      out[code] += 1 / std::sqrt(static_cast<float>(codes.size()));
      continue;
    }
    if (feature_indices_[code] >= 0) out[feature_indices_[code]] = 1;
    if (statistics_rows_[code] < 0) continue;
    const int64_t dimension = std::ssize(statistics_) / kFoldCount / std::ssize(encoding.statistics_keys);
    std::copy_n(&statistics_[(statistics_rows_[code] * kFoldCount + fold) * dimension], dimension,
                out + encoding.dimension - dimension);
  }
}

}  // namespace shardsage::ingest
