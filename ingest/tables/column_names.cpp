#include <fmt/format.h>
#include <fmt/ranges.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/tables/column_names.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

// Splits `name` into lower-case words: userId and user_id both give {"user", "id"}.
std::vector<std::string> split_into_words(std::string_view name) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && name[i] >= 'A' && name[i] <= 'Z' && name[i - 1] >= 'a' && name[i - 1] <= 'z') spaced += ' ';
    spaced += is_digit(name[i]) ? ' ' : name[i];
  }
  std::vector<std::string> words;
  for (const std::string_view word : split(spaced, " _-.:")) words.push_back(normalize_name(word));
  return words;
}

bool has_any_word(std::string_view name, std::string_view words) {
  return std::ranges::any_of(split_into_words(name),
                             [&](const std::string& word) { return contains_word(words, word); });
}

}  // namespace

bool contains_word(std::string_view words, std::string_view normalized_name) {
  return !normalized_name.empty() &&
         words.find(fmt::format(" {} ", normalized_name)) != std::string_view::npos;
}

std::optional<std::string_view> strip_affix(std::string_view normalized_name, std::string_view affix) {
  if (normalized_name.starts_with(affix)) return normalized_name.substr(affix.size());
  if (normalized_name.ends_with(affix))
    return normalized_name.substr(0, normalized_name.size() - affix.size());
  return std::nullopt;
}

bool is_unnamed(std::string_view name) {
  return name.empty() || name.starts_with("Unnamed:") || name.starts_with("__index_level");
}

std::optional<Split> parse_mask_name(std::string_view name) {
  const std::string normalized_name = normalize_name(name);
  for (const std::string_view word : {"masks", "mask", "is", ""}) {
    const std::optional<std::string_view> stem = strip_affix(normalized_name, word);
    const std::optional<Split> split = stem ? parse_split(*stem) : std::nullopt;
    if (split && split != Split::none) return split;
  }
  return std::nullopt;
}

bool is_known_name(std::string_view normalized_name) {
  for (const std::string_view names :
       {kIdColumnNames, kLabelColumnNames, kSplitColumnNames, kOtherColumnNames}) {
    if (contains_word(names, normalized_name)) return normalized_name.size() > 1;
  }
  for (const auto& [source_affix, destination_affix] : kEndpointAffixes) {
    for (const std::string_view word : {source_affix, destination_affix}) {
      const std::optional<std::string_view> stem = strip_affix(normalized_name, word);
      if (stem &&
          (stem->empty() ? word.size() > 1 || source_affix == "u" : contains_word(kNodeIdWords, *stem)))
        return true;
    }
  }
  return normalized_name == "weight";
}

bool is_id_name(std::string_view name) {
  const std::vector<std::string> words = split_into_words(name);
  return is_unnamed(name) || contains_word(kIdColumnNames, normalize_name(name)) ||
         contains_word(kRowIndexColumnNames, normalize_name(name)) ||
         (!words.empty() && contains_word(" id uuid guid ", words.back()));
}

bool is_label_name(std::string_view name) {
  return has_any_word(name, " label labels ") ||
         contains_word(" class classes classid classname target targets ", normalize_name(name));
}

bool is_split_name(std::string_view name) {
  const std::vector<std::string> words = split_into_words(name);
  return has_any_word(name, " split splits ") || (!words.empty() && words.back() == "fold") ||
         parse_mask_name(name);
}

bool is_code_name(std::string_view name) {
  const std::vector<std::string> words = split_into_words(name);
  return is_id_name(name) ||
         (!words.empty() && contains_word(" code zip zipcode postcode type category key ", words.back()));
}

bool may_be_id_name(std::string_view name) {
  return split_into_words(name).size() == 1 && normalize_name(name).ends_with("id");
}

bool is_time_name(std::string_view name) {
  return has_any_word(name, " time timestamp date datetime ts at epoch unixtime created updated ");
}

bool is_vector_name(std::string_view name) {
  const std::string normalized_name = normalize_name(name);
  return std::ranges::any_of(std::array{"feat", "vec", "emb"},
                             [&](auto word) { return normalized_name.find(word) != normalized_name.npos; });
}

std::string get_id_stem(std::string_view name) {
  const std::vector<std::string> words = split_into_words(name);
  if (words.size() < 2 || words.back() != "id") return "";
  return fmt::to_string(fmt::join(words.begin(), words.end() - 1, "_"));
}

}  // namespace shardsage::ingest
