#include <shardsage/base/error.h>
#include <shardsage/ingest/assembly/endpoint_types.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/ingest/tables/columns.h>
#include <shardsage/ingest/tables/endpoint_columns.h>
#include <shardsage/ingest/tables/ids.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {
namespace {

using TypeNames = std::array<std::string, 2>;

// The kind of entity that each endpoint column is named for, such as "user" and "movie", or "source" and
// "destination" if the names do not tell.
TypeNames derive_type_names(const EdgeTable& edges) {
  TypeNames names;
  for (const int side : {0, 1}) {
    const std::string& column = edges.table->columns[edges.endpoints[side]];
    names[side] = get_id_stem(column).empty() ? column : get_id_stem(column);
  }
  const bool are_usable =
      edges.table->has_header && names[0] != names[1] && !names[0].empty() && !names[1].empty();
  return are_usable ? names : TypeNames{"source", "destination"};
}

bool has_user_and_item_names(const TypeNames& names) {
  const auto starts_with_any = [&](int side, std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(
        words, [&](std::string_view word) { return normalize_name(names[side]).starts_with(word); });
  };
  return std::ranges::any_of(std::array{0, 1}, [&](int side) {
    return starts_with_any(side, {"user", "customer"}) &&
           starts_with_any(1 - side, {"item", "movie", "product", "book", "song", "track"});
  });
}

// How many of the `listed` ids occur as a source, and how many as a destination.
std::array<int64_t, 2> count_listed_ids(const EdgeTable& edges, const IdTable& listed) {
  std::array<int64_t, 2> counts{};
  for (InputIndex row = 0; row < listed.size(); ++row) {
    const InputIndex index = edges.ids.find(listed.names()[row]);
    if (index < 0) continue;
    counts[0] += int{(edges.sides[index] & kSourceSide) != 0};
    counts[1] += int{(edges.sides[index] & kDestinationSide) != 0};
  }
  return counts;
}

bool are_two_types(const EdgeTable& edges, const NodeSet* nodes, Dataset& dataset) {
  // In fewer rows, the columns of an ordinary graph may share no id by chance.
  constexpr int64_t kMinEdgesAsEvidence = 16;
  if (!edges.table) return false;
  if (edges.table->first_comment.starts_with("bip")) return true;  // KONECT's declaration
  const TypeNames names = derive_type_names(edges);
  const auto shared = std::ranges::find(edges.sides, kSourceSide | kDestinationSide);
  if (shared == edges.sides.end()) {
    if (nodes != nullptr) {
      // A file that describes the nodes of both sides declares them to be one type.
      const IdTable* listed = nodes->get_listed_ids();
      if (listed == nullptr || std::ranges::count(count_listed_ids(edges, *listed), 0) != 1) return false;
    }
    return edges.edges.count >= kMinEdgesAsEvidence || has_user_and_item_names(names);
  }
  const auto has_id_stem = [&](int column) { return !get_id_stem(edges.table->columns[column]).empty(); };
  const bool is_user_and_item = has_user_and_item_names(names);
  const bool may_differ =
      is_user_and_item ||
      (std::ranges::all_of(edges.endpoints, has_id_stem) && names[0] != "source" &&
       !have_paired_names(*edges.table, edges.endpoints) && are_canonical_integers(edges.ids));
  if (!may_differ) return false;
  if (is_user_and_item && !edges.has_requested_endpoints) return true;
  const std::string message =
      fmt::format("{} has the id {} both as {} and as {}; if those are different nodes, specify {} and {}",
                  edges.table->name, quote_for_message(edges.ids.names()[shared - edges.sides.begin()]),
                  edges.table->format_column_name(edges.endpoints[0]),
                  edges.table->format_column_name(edges.endpoints[1]), "src-type"_option.with_value(names[0]),
                  "dst-type"_option.with_value(names[1]));
  require(edges.has_requested_endpoints, "{}, and if not, give both options the same type", message);
  add_note(dataset, "check the ids: {}", message);
  return false;
}

// Returns the side whose type the node files describe.
int choose_node_side(const EdgeTable& edges, const NodeSet& nodes) {
  const TypeNames& types = edges.entry.endpoint_types;
  const std::string file_name = normalize_name(
      (nodes.entry.file.empty() ? nodes.entry.features : nodes.entry.file).filename().string());
  const IdTable* listed = nodes.get_listed_ids();
  const std::array<int64_t, 2> counts =
      listed == nullptr ? std::array<int64_t, 2>{} : count_listed_ids(edges, *listed);
  if (std::ranges::count(counts, 0) == 1) return int{counts[0] == 0};
  const auto is_named_for = [&](int side) {
    const std::string id_name = normalize_name(nodes.nodes.encoding.value("id", ""));
    return file_name.starts_with(normalize_name(types[side])) ||
           id_name.starts_with(normalize_name(types[side])) ||
           (edges.table && id_name == normalize_name(edges.table->columns[edges.endpoints[side]]));
  };
  require(is_named_for(0) != is_named_for(1),
          "the node files could describe the type {} or the type {}; name them in a schema", types[0],
          types[1]);
  return int{is_named_for(1)};
}

}  // namespace

void detect_endpoint_types(EdgeTable& edges, NodeSet* nodes, const ReadContext& context) {
  TypeNames& types = edges.entry.endpoint_types;
  require(types[0].empty() == types[1].empty(), "{} and {} must be given together", "src-type"_option,
          "dst-type"_option);
  if (types[0].empty()) {
    types = {edges.saved.value("src-type", std::string(kDefaultNodeType)),
             edges.saved.value("dst-type", std::string(kDefaultNodeType))};
    if (!context.has_saved_encoding() && are_two_types(edges, nodes, context.dataset)) {
      types = derive_type_names(edges);
      add_note(context.dataset,
               "node types: the sources are {} and the destinations are {}; for one type, give {} and {} the "
               "same name",
               quote_for_message(types[0]), quote_for_message(types[1]), "src-type"_option,
               "dst-type"_option);
    }
  }
  if (nodes != nullptr) nodes->entry.name = types[types[0] == types[1] ? 0 : choose_node_side(edges, *nodes)];
}

}  // namespace shardsage::ingest
