// The libFuzzer entry point for all readers. run.py builds it and defines the targets.
//
// A target is the list of file names in SHARDSAGE_FUZZ_FILES. The fuzzer input is split at each "<FILE>" into
// those files, and their directory is passed to read_dataset(). A failure is a crash, an exception other than
// Error, or a Dataset that violates its invariants.
#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/ingest.h>
#include <shardsage/io/cells.h>

#include <cmath>
#include <cstdlib>

#include "support/scratch.h"

namespace shardsage {
namespace {

void check_invariant(bool condition) {
  if (!condition) std::abort();
}

void validate_features(const Features& features, int64_t row_count) {
  const auto is_finite = [](float value) { return std::isfinite(value); };
  if (features.is_sparse()) {
    check_invariant(std::ssize(features.sparse.indptr) == row_count + 1);
    check_invariant(std::ranges::all_of(features.sparse.values, is_finite));
    for (const int32_t column : features.sparse.indices)
      check_invariant(column >= 0 && column < features.dimension);
  } else if (features.dimension > 0) {
    std::vector<float> rows(row_count * features.dimension);
    features.read_dense(0, rows);
    check_invariant(std::ranges::all_of(rows, is_finite));
  }
}

void validate_dataset(const Dataset& dataset) {
  const auto is_valid_node = [&](InputIndex input_index) {
    return input_index >= 0 && input_index < dataset.node_count;
  };
  ingest::for_each_edge_range(dataset.edges, [&](int64_t, const EdgeRange& range) {
    check_invariant(std::ranges::all_of(range.sources, is_valid_node) &&
                    std::ranges::all_of(range.destinations, is_valid_node));
  });
  validate_features(dataset.features, dataset.node_count);
  for (const NodeType& type : dataset.node_types) validate_features(type.features, type.node_count);
  validate_features(dataset.edge_features, dataset.edges.count);
  check_invariant(std::ranges::all_of(dataset.targets.nodes, is_valid_node));
  check_invariant(dataset.edge_times.empty() || std::ssize(dataset.edge_times) == dataset.edges.count);
  for (const uint16_t type : dataset.edge_type_indices) check_invariant(type < dataset.edge_types.size());
  const Labels& labels = dataset.labels;
  for (const int32_t label : labels.classes) check_invariant(label >= -1 && label < std::ssize(labels.names));
  check_invariant(labels.kind == LabelKind::classes
                      ? std::ssize(labels.classes) == dataset.node_count
                      : labels.values.size() == dataset.node_count * labels.names.size());
  check_invariant(std::ssize(dataset.splits) == dataset.node_count);
  check_invariant(dataset.edge_splits.empty() || std::ssize(dataset.edge_splits) == dataset.edges.count);
  check_invariant(dataset.names.empty() || std::ssize(dataset.names.indptr) == dataset.node_count + 1);
  // A store serializes these as JSON, which throws on invalid UTF-8.
  check_invariant(!nlohmann::json{dataset.encoding, dataset.notes, labels.names}.dump().empty());
}

void run_fuzz_case(std::string_view input) {
  constexpr std::string_view kFileSeparator = "<FILE>";
  static const test::ScratchDirectory directory;
  const char* names = std::getenv("SHARDSAGE_FUZZ_FILES");
  require(names != nullptr, "SHARDSAGE_FUZZ_FILES is not set");
  for (const std::string_view name : ingest::split(names, ",")) {
    const std::string_view bytes = input.substr(0, input.find(kFileSeparator));
    input.remove_prefix(std::min(input.size(), bytes.size() + kFileSeparator.size()));
    std::filesystem::create_directories((directory / name).parent_path());
    File::create(directory / name).write(0, std::as_bytes(std::span(bytes)));
  }
  try {
    validate_dataset(read_dataset({.data = directory.path()}));
  } catch (const Error& error) {
    check_invariant(*error.what() != '\0');
  }
}

}  // namespace
}  // namespace shardsage

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  shardsage::run_fuzz_case({reinterpret_cast<const char*>(data), size});
  return 0;
}
