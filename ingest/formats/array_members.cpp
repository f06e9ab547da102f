#include <fmt/format.h>
#include <shardsage/ingest/formats/array_members.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/io/cells.h>

namespace shardsage::ingest {

ArrayMembers::ArrayMembers(const InputDirectory& directory) : directory_(directory) {
  for (const std::string& path : directory.list_paths()) {
    if (path.find('/') == std::string::npos && (path.ends_with(".npy") || path.ends_with(".npz")))
      paths_.emplace(normalize_name(path), path);
  }
}

std::string ArrayMembers::find_path(std::string_view stems, std::string_view suffix) const {
  for (const std::string_view name : split(stems, " ")) {
    const auto found = paths_.find(fmt::format("{}{}", name, suffix));
    if (found != paths_.end()) return found->second;
  }
  return "";
}

std::optional<ByteSource> ArrayMembers::open_member(std::string_view stems, std::string_view suffix) const {
  const std::string path = find_path(stems, suffix);
  return path.empty() ? std::nullopt : std::optional(directory_.open_file(path));
}

std::optional<NpyArray> ArrayMembers::open_array(std::string_view stems) const {
  const std::optional<ByteSource> source = open_member(stems);
  return source ? std::optional(NpyArray(*source)) : std::nullopt;
}

std::optional<CooMatrix> ArrayMembers::read_sparse_matrix(std::string_view stems) const {
  const std::string path = find_path(stems, "indptrnpy");
  if (path.empty()) return std::nullopt;
  return read_scipy_matrix(directory_, path.substr(0, path.rfind("indptr")));
}

void ArrayMembers::add_splits(ArrayGraph& graph) const {
  for (const Split split_kind : kSplits) {
    // `patterns` has {0} in place of the split's name.
    const auto add_array = [&](std::map<Split, NpyArray>& arrays, std::string_view patterns) {
      for (const std::string_view word :
           split(split_kind == Split::valid ? "valid val validation" : get_split_name(split_kind), " ")) {
        if (arrays.contains(split_kind)) return;
        if (const std::optional<NpyArray> array = open_array(fmt::format(fmt::runtime(patterns), word)))
          arrays.emplace(split_kind, *array);
      }
    };
    add_array(graph.splits,
              "{0} {0}mask {0}masks {0}idx {0}index {0}indices {0}ids {0}nodes {0}nids idx{0} mask{0}");
    add_array(graph.edge_splits, "{0}edges {0}edge {0}edgeindex");
    if (split_kind != Split::train)
      add_array(graph.negative_edges, "{0}negativeedges {0}negedges {0}edgesneg {0}edgeneg");
  }
}

}  // namespace shardsage::ingest
