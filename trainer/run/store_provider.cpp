#include <shardsage/base/error.h>
#include <shardsage/ingest/store_input.h>
#include <shardsage/partition/partition.h>
#include <shardsage/trainer/run/store_provider.h>

namespace shardsage {
namespace {

ProvidedStore partition_if_needed(const StoreRequest& request, int rank_count) {
  if (const std::optional<Store> store = open_input_store(request.input)) {
    require(!request.float16 || store->manifest().feature_format != FeatureFormat::float32,
            "{} does not apply to the store {}: pass it to `shardsage partition`", "float16"_option,
            request.input.data.string());
    return {request.input.data};
  }
  require(!is_symlink(request.target),
          "will not replace {}: it is a symbolic link, which shardsage did not create",
          request.target.string());
  require_no_input_in(request.target, request.input.list_paths());
  auto writer = std::make_unique<StoreWriter>(request.target, /*overwrite=*/true);
  Dataset dataset = read_dataset(request.input);
  if (!request.quiet) print_notes(dataset.notes);
  const int part_count = std::clamp<int64_t>(dataset.node_count, 1, rank_count);
  const PartitionReport report =
      partition_into(*writer, std::move(dataset), {.parts = part_count, .float16_features = request.float16});
  if (!request.quiet) print_notes(report.lines);
  const Path path = writer->get_temporary_path();
  return {path, std::move(writer)};
}

}  // namespace

ProvidedStore provide_store(const Group& group, const StoreRequest& request) {
  ProvidedStore store = group.rank() == 0 ? partition_if_needed(request, group.size()) : ProvidedStore();
  store.path = group.broadcast(store.path.string());
  return store;
}

}  // namespace shardsage
