#include <shardsage/base/random.h>
#include <shardsage/base/random_streams.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/id_map.h>
#include <shardsage/trainer/embedding/adagrad.h>
#include <shardsage/trainer/embedding/node_embeddings.h>
#include <shardsage/trainer/embedding/spectral_initialization.h>
#include <shardsage/trainer/run/node_arrays.h>

namespace shardsage {
namespace {

constexpr int64_t kEmbeddingRowGrain = 256;

at::Tensor make_random_embeddings(const at::Tensor& node_keys, int64_t dimension, uint64_t seed) {
  constexpr double kInitialBound = 0.1;
  const auto counters = as_span<const int32_t>(node_keys);
  at::Tensor embeddings = allocate_unpooled({node_keys.numel(), dimension});
  const auto values = as_span<float>(embeddings);
  parallel_for(counters.size(), kEmbeddingRowGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const RandomKey key = RandomKey(seed).derive(streams::kEmbeddingWeights).derive(counters[row]);
      for (int64_t i = 0; i < dimension; ++i)
        values[row * dimension + i] = kInitialBound * (2 * key.derive(i).uniform_real() - 1);
    }
  });
  return embeddings;
}

}  // namespace

NodeEmbeddings::NodeEmbeddings(Group group, const Share& share, std::vector<int32_t> node_types,
                               int64_t dimension, uint64_t seed)
    : group_(std::move(group)), share_(share), node_types_(std::move(node_types)), seed_(seed) {
  const at::Tensor rows = select_nodes().rows();
  if (node_types_.size() < share.manifest.node_types.size()) {
    slots_ = allocate_unpooled({share.ownership.node_count}, at::kInt).zero_();
    scatter_rows(slots_, rows, make_range(0, rows.numel()));
  }
  values_ = make_random_embeddings(gather_rows(share.node_keys, rows), dimension, seed);
  accumulators_ = allocate_unpooled({rows.numel(), 1}).zero_();
}

void NodeEmbeddings::initialize_from_spectrum() {
  if (!slots_.defined()) return initialize_spectral_embeddings(group_, share_, values_);
  const at::Tensor all_values = make_random_embeddings(share_.node_keys, values_.size(1), seed_);
  initialize_spectral_embeddings(group_, share_, all_values);
  values_.copy_(gather_rows(all_values, select_nodes().rows()));
}

void NodeEmbeddings::insert_into(ShardedTable& input_table) const {
  if (!input_table.is_typed()) {
    input_table = table();
    return;
  }
  for (const int32_t type : node_types_) input_table.set_embeddings(type, values_, slots_);
}

void NodeEmbeddings::move_to(at::Device device, ShardedTable& input_table) {
  values_ = values_.to(device);
  accumulators_ = accumulators_.to(device);
  slots_ = to_device(slots_, device);
  insert_into(input_table);
}

at::Tensor NodeEmbeddings::find_slots(const at::Tensor& rows) const {
  return slots_.defined() ? gather_rows(slots_, rows) : rows;
}

at::Tensor NodeEmbeddings::fetch(EmbeddingRoute route) {
  route_ = std::move(route);
  OwnerExchange& exchange = route_->owners;
  // The loader's group may belong to its worker thread.
  exchange.get_plan().set_group(group_);
  fetched_ = to_device(exchange.reply(gather_rows(values_, find_slots(exchange.get_requested_rows()))),
                       group_.device());
  return fetched_.requires_grad_();
}

at::Tensor NodeEmbeddings::collect_gradients() {
  const at::Device device = values_.device();
  const at::Tensor fetched_gradients = fetched_.grad().defined()
                                           ? to_device(fetched_.grad().contiguous(), device)
                                           : allocate_pooled(fetched_.sizes(), at::kFloat, device).zero_();
  fetched_.reset();
  gradients_ = route_->owners.send(fetched_gradients);
  if (const UniqueIds& rows = route_->local_rows; rows.ids.numel() < gradients_.size(0)) {
    gradients_ = allocate_pooled({rows.ids.numel(), values_.size(1)}, at::kFloat, device)
                     .zero_()
                     .index_add_(0, rows.inverse, gradients_);
  }
  return to_device(gradients_.flatten().dot(gradients_.flatten()), group_.device());
}

void NodeEmbeddings::scale_gradients(const at::Tensor& factor) {
  gradients_.mul_(to_device(factor, gradients_.device()));
}

void NodeEmbeddings::update(double learning_rate) {
  const at::Device device = values_.device();
  const at::Tensor norms = gradients_.norm(2, {1});
  const at::Tensor slots = find_slots(route_->local_rows.ids);
  const AdagradStep step{.row_count = gradients_.size(0),
                         .dimension = values_.size(1),
                         .learning_rate = learning_rate,
                         .rows = as_span<const Row>(slots, device).data(),
                         .gradients = as_span<const float>(gradients_, device).data(),
                         .gradient_norms = norms.const_data_ptr<float>(),
                         .values = values_.data_ptr<float>(),
                         .accumulators = accumulators_.data_ptr<float>()};
  if (!device.is_cpu()) return gpu::apply_adagrad(device, step);
  parallel_for(step.row_count, kEmbeddingRowGrain, [step](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      step.accumulate(i);
      const float rate = step.compute_rate(i);
      for (int64_t column = 0; column < step.dimension; ++column) step.update_element(i, column, rate);
    }
  });
}

void NodeEmbeddings::record_best() {
  if (!best_values_.defined()) best_values_ = allocate_unpooled(values_.sizes());
  best_values_.copy_(values_);
}

void NodeEmbeddings::restore_best() {
  if (best_values_.defined()) values_.copy_(best_values_);
}

std::vector<at::Tensor> NodeEmbeddings::get_state() const {
  if (!best_values_.defined()) return {values_.cpu(), accumulators_.cpu()};
  return {values_.cpu(), accumulators_.cpu(), best_values_};
}

std::string NodeEmbeddings::save(const Path& path, const std::string& trailer) const {
  return write_node_arrays({.path = path, .trailer = trailer}, select_nodes(), {values_.cpu()});
}

void NodeEmbeddings::load(const Path& path, const std::string& checksum) {
  read_node_arrays(path, checksum, select_nodes(), {values_});
}

void NodeEmbeddings::load_matched(const Path& path, const std::string& checksum,
                                  const at::Tensor& input_indices) {
  const NodeSelection selection(group_, share_, input_indices);
  const at::Tensor matched = allocate_unpooled({selection.rows().numel(), values_.size(1)});
  read_node_arrays(path, checksum, selection, {matched});
  scatter_rows(values_.zero_(), find_slots(selection.rows()), matched);
}

std::string NodeEmbeddings::save_state(const Path& path) const {
  return write_node_arrays({path}, select_nodes(), get_state());
}

void NodeEmbeddings::load_state(const Path& path, const std::string& checksum, bool with_best) {
  if (with_best) record_best();
  read_node_arrays(path, checksum, select_nodes(), get_state());
}

}  // namespace shardsage
