#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/tables/edge_spool.h>

namespace shardsage::ingest {

void EdgeSpool::add(InputIndex source, InputIndex destination, std::optional<float> weight) {
  pending_endpoints_.push_back(source);
  pending_endpoints_.push_back(destination);
  if (weight) pending_weights_.push_back(*weight);
  if (pending_endpoints_.size() >= 1 << 16) flush();
}

void EdgeSpool::add(const std::vector<InputIndex>& endpoints, const std::vector<float>& weights) {
  flush();
  endpoints_->append(endpoints);
  weights_->append(weights);
}

void EdgeSpool::flush() {
  endpoints_->append(std::exchange(pending_endpoints_, {}));
  weights_->append(std::exchange(pending_weights_, {}));
}

EdgeList EdgeSpool::finish(const std::string& name, int64_t node_count) {
  flush();
  const EdgeList edges = make_edge_list_from_pairs(
      NpyArray::from_spool<InputIndex>(name, {edge_count(), 2}, endpoints_), node_count);
  return weights_->size() == 0
             ? edges
             : attach_edge_weights(edges, NpyArray::from_spool<float>(name, {edge_count()}, weights_));
}

}  // namespace shardsage::ingest
