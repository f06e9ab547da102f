#include <shardsage/base/error.h>
#include <shardsage/store/store.h>
#include <shardsage/trainer/embedding/saved_embeddings.h>
#include <shardsage/trainer/run/broadcast_vector.h>

#include <unordered_map>

namespace shardsage {
namespace {

// For each row of the embeddings file, the input index of the same node in the graph of `manifest`, or -1.
std::vector<InputIndex> match_embedding_rows(const Manifest& manifest, const NodeNames& names,
                                             const ModelMetadata& metadata, const Path& training_store) {
  require(
      Store::exists(training_store) && Store(training_store).manifest().fingerprint == metadata.fingerprint,
      "the model's node embeddings are matched to another graph by the ids in its training store, but {} is "
      "missing or has changed",
      training_store.string());
  const Store store(training_store);
  const NodeNames trained_names = store.read_names();
  std::vector<InputIndex> input_indices;
  for (const int32_t type : metadata.embedding_types) {
    std::unordered_map<std::string, InputIndex> index_by_id;
    const NodeTypeInfo& current = manifest.node_types[type];
    for (int64_t i = 0; i < current.node_count; ++i) {
      const auto input_index = static_cast<InputIndex>(current.first_input_index + i);
      index_by_id.emplace(format_original_id(manifest, names, input_index), input_index);
    }
    const NodeTypeInfo& trained = store.manifest().node_types[type];
    for (int64_t i = 0; i < trained.node_count; ++i) {
      const auto match = index_by_id.find(format_original_id(
          store.manifest(), trained_names, static_cast<InputIndex>(trained.first_input_index + i)));
      input_indices.push_back(match != index_by_id.end() ? match->second : InputIndex(-1));
    }
  }
  require(
      std::ranges::any_of(input_indices, [](InputIndex index) { return index >= 0; }),
      "the model uses learned node embeddings, but the graph has none of the node ids of its training graph");
  return input_indices;
}

}  // namespace

bool can_match_embeddings_by_id(const ModelMetadata& metadata) {
  // Otherwise the embeddings encode positions in the training graph's spectrum, and are the model's only
  // input.
  return metadata.options.has_edge_examples() || metadata.options.is_temporal ||
         metadata.node_types.size() > 1;
}

NodeEmbeddings load_saved_embeddings(const Group& group, const Share& share, const NodeNames& names,
                                     const ModelMetadata& metadata, const RunDirectory& directory) {
  const int64_t dimension = metadata.shape.list_type_inputs()[metadata.embedding_types.front()];
  NodeEmbeddings embeddings(group, share, metadata.embedding_types, dimension, metadata.options.seed);
  const Path path = directory.get_embeddings_path();
  if (share.manifest.structure_hash == metadata.structure_hash) {
    embeddings.load(path, metadata.embeddings_checksum);
    return embeddings;
  }
  const at::Tensor input_indices = broadcast_vector(
      group, group.rank() == 0
                 ? match_embedding_rows(share.manifest, names, metadata, directory.path() / metadata.store)
                 : std::vector<InputIndex>());
  embeddings.load_matched(path, metadata.embeddings_checksum, input_indices);
  return embeddings;
}

}  // namespace shardsage
