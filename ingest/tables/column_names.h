// Infers the role of a column from its name.
#pragma once

#include <shardsage/store/dataset.h>

#include <optional>

namespace shardsage::ingest {

// Word lists: names in the form that normalize_name() returns, each with a space before and after it.
inline constexpr std::string_view kIdColumnNames = " id nodeid node vertex vertexid nid ";
inline constexpr std::string_view kRowIndexColumnNames = " index idx row ";
inline constexpr std::string_view kLabelColumnNames =
    " label labels class classes target y nodelabel classlabel ";
inline constexpr std::string_view kWeightColumnNames = " weight weights edgeweight w ";
inline constexpr std::string_view kSplitColumnNames = " split splits set subset fold partition ";
inline constexpr std::string_view kOtherColumnNames =
    " name time timestamp date type rating score value edgeid index feat features ";

// Prefixes or suffixes of the names of the source and destination columns, in order of priority.
inline constexpr std::pair<std::string_view, std::string_view> kEndpointAffixes[] = {
    {"src", "dst"},
    {"source", "target"},
    {"source", "destination"},
    {"src", "dest"},
    {"src", "tgt"},
    {"src", "trg"},
    {"source", "dest"},
    {"from", "to"},
    {"head", "tail"},
    {"start", "end"},
    {"sender", "receiver"},
    {"sender", "recipient"},
    {"citing", "cited"},
    {"follower", "followee"},
    {"follower", "followed"},
    {"origin", "destination"},
    {"origin", "dest"},
    {"parent", "child"},
    {"user", "item"},
    {"user", "friend"},
    {"u", "v"},
    {"1", "2"},
    {"a", "b"}};
// Words that may accompany an endpoint affix in the name of an id column, as "id" does in src_id.
inline constexpr std::string_view kNodeIdWords =
    " id node nodeid vertex index idx name user userid account address ";

// Whether `normalized_name` is in `words`, a word list in the format above.
bool contains_word(std::string_view words, std::string_view normalized_name);
// Returns `normalized_name` without the prefix or suffix `affix`, or nullopt if it has neither.
std::optional<std::string_view> strip_affix(std::string_view normalized_name, std::string_view affix);

// Whether `name` is empty or a placeholder, as in the row index column that pandas and R write.
bool is_unnamed(std::string_view name);
// Returns the split that a mask column such as train_mask or is_test selects, or nullopt for other names.
std::optional<Split> parse_mask_name(std::string_view name);

// Whether `normalized_name` is a common column name, such as that of an id, endpoint, label, weight or split.
bool is_known_name(std::string_view normalized_name);

// A column whose name matches one of these predicates is not used as a feature by default.
bool is_id_name(std::string_view name);
bool is_label_name(std::string_view name);
bool is_split_name(std::string_view name);

// Whether integers in a column of this name are codes and not quantities, as in zip_code or merchant_id.
bool is_code_name(std::string_view name);
// Whether the name is one word that ends in "id", as both userid and grid are.
bool may_be_id_name(std::string_view name);
bool is_time_name(std::string_view name);
bool is_vector_name(std::string_view name);

// Returns the lower-case name without its last word "id", such as "movie" for movieId, or "" if it has none.
std::string get_id_stem(std::string_view name);

}  // namespace shardsage::ingest
