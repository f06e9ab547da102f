#include <fmt/ranges.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/formats/layouts.h>
#include <shardsage/ingest/formats/read_tracker.h>
#include <shardsage/ingest/labels/splits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/npy.h>

#include <algorithm>
#include <cmath>

namespace shardsage::ingest {
namespace {

InputDirectory::Files track_files(const InputDirectory& directory,
                                  const std::shared_ptr<std::set<std::string>>& read_paths) {
  const auto shared_directory = std::make_shared<const InputDirectory>(directory);
  InputDirectory::Files files;
  for (const std::string& path : directory.list_paths()) {
    files.emplace(path, [=] {
      read_paths->insert(path);
      return shared_directory->open_file(path);
    });
  }
  return files;
}

// Whether the name of `path` refers to a split that is not in `given_splits`.
bool names_missing_split(const std::string& path, const std::vector<Split>& given_splits) {
  return std::ranges::any_of(split(path, "/_-. 0123456789"), [&](std::string_view word) {
    const Split named = parse_split(word).value_or(Split::none);
    if (named != Split::none) return std::ranges::find(given_splits, named) == given_splits.end();
    return given_splits.empty() &&
           (normalize_name(word).starts_with("split") || normalize_name(word) == "folds");
  });
}

// Distinguishes ids and masks from scores and logs. A file whose values cannot be sampled is assumed to
// match.
bool has_split_values(const ByteSource& source) {
  constexpr int64_t kSampleSize = 1 << 12;
  const std::string type = get_file_type(source.name);
  if (type == "npy") {
    if (!is_npy(source) || !NpyArray::has_supported_dtype(source)) return true;
    const NpyArray array(source);
    if (array.is_text()) return true;
    std::vector<double> values(std::min(array.size(), kSampleSize));
    array.read<double>(0, values);
    return std::ranges::all_of(values, [](double value) { return value == std::trunc(value); });
  }
  if (type != "csv" && type != "tsv" && type != "txt" && type != "index")
    return type == "npz" || type == "json" || type == "parquet" || type == "pt" || type == "pkl";
  const std::string text = read_prefix(open_decompressed(source), kSampleSize);
  const std::vector<std::string_view> cells = split(text, ",;\t \r\n");
  const auto is_fraction = [](std::string_view cell) {
    const double value = parse_number(cell).value_or(0);
    return value != std::trunc(value);
  };
  return !cells.empty() && std::ranges::none_of(cells, is_fraction);
}

}  // namespace

ReadTracker::ReadTracker(InputDirectory directory)
    : untracked_(std::move(directory)), tracked_(untracked_.name(), track_files(untracked_, read_paths_)) {}

std::vector<std::string> ReadTracker::list_unread(const InputOptions& options) const {
  const std::vector<Path> named_paths = options.list_paths();
  std::vector<std::string> unread;
  for (const std::string& path : untracked_.list_paths()) {
    const auto is_same_file = [&](const Path& named) {
      std::error_code ignored;
      return std::filesystem::equivalent(Path(untracked_.name()) / path, named, ignored);
    };
    if (read_paths_->contains(path) || std::ranges::any_of(named_paths, is_same_file)) continue;
    const std::string subdirectory = path.substr(0, path.find('/') + 1);
    const auto next_read = read_paths_->lower_bound(subdirectory);
    const bool is_collapsed = !subdirectory.empty() && !subdirectory.starts_with("split") &&
                              (next_read == read_paths_->end() || !next_read->starts_with(subdirectory));
    const std::string& entry = is_collapsed ? subdirectory : path;
    if (unread.empty() || unread.back() != entry) unread.push_back(entry);
  }
  return unread;
}

void ReadTracker::report_unread(const InputOptions& options, Dataset& dataset) const {
  const std::vector<std::string> unread = list_unread(options);
  if (unread.empty()) return;
  add_note(dataset, "ignored: {}", fmt::join(unread, ", "));
  if (options.split_column == "none" || dataset.targets.labels.kind != LabelKind::none) return;
  const bool splits_nodes = dataset.labels.kind != LabelKind::none;
  for (const std::string& path : unread) {
    const bool names_edges = normalize_name(path).find("edge") != std::string::npos;
    if (path.ends_with('/') ||
        (splits_nodes ? names_edges : !names_edges || options.label_kind != LabelKind::none))
      continue;
    require(!names_missing_split(path, splits_nodes ? dataset.splits : dataset.edge_splits) ||
                !has_split_values(untracked_.open_file(path)),
            "{} has {}, which appears to define a split but cannot be read as one; save the split as {} "
            "beside an "
            "edge array, or as a column of a table, or specify {} for a random split",
            untracked_.name(), path,
            splits_nodes ? "train.npy, valid.npy and test.npy" : "valid_edges.npy and test_edges.npy",
            "split-column"_option.with_value("none"));
  }
}

}  // namespace shardsage::ingest
