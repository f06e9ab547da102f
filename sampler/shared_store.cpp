#include <shardsage/base/error.h>
#include <shardsage/sampler/shared_store.h>
#include <shardsage/tensor/allocator.h>

namespace shardsage {
namespace {

constexpr int64_t kMessageBytes = 32 << 20;

std::span<std::byte> as_byte_span(const at::Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data_ptr()), tensor.nbytes()};
}

}  // namespace

SharedStore::SharedStore(Group group, const Path& directory) : group_(std::move(group)) {
  if (Store::exists(directory)) store_.emplace(directory);
  const std::string manifest = store_ ? nlohmann::json(store_->manifest()).dump() : "";
  const std::vector<std::string> manifest_hashes =
      group_.all_gather(store_ ? std::to_string(std::hash<std::string>()(manifest)) : "");
  serving_rank_ = std::ranges::find_if_not(manifest_hashes, &std::string::empty) - manifest_hashes.begin();
  require(serving_rank_ < group_.size(), "{} is not a store", directory.string());
  for (int rank = 0; rank < group_.size(); ++rank) {
    if (manifest_hashes[rank].empty()) ranks_without_store_.push_back(rank);
    require(manifest_hashes[rank].empty() || manifest_hashes[rank] == manifest_hashes[serving_rank_],
            "rank {} on {} has another store at {} than rank {} on {}: remove it or copy the store again",
            rank, group_.hosts()[rank], directory.string(), serving_rank_, group_.hosts()[serving_rank_]);
  }
  manifest_ = nlohmann::json::parse(ranks_without_store_.empty() ? manifest
                                                                 : group_.broadcast(manifest, serving_rank_));
}

at::Tensor SharedStore::read(std::string_view array, int64_t first_row, at::IntArrayRef shape,
                             at::ScalarType type) const {
  at::Tensor rows = allocate_unpooled(shape, type);
  const int64_t offset = first_row * c10::multiply_integers(shape.slice(1)) * rows.element_size();
  if (store_) store_->read_bytes(array, offset, as_byte_span(rows));
  if (ranks_without_store_.empty()) return rows;

  const at::Tensor requests =
      group_.all_gather(to_tensor(std::vector<int64_t>{offset, static_cast<int64_t>(rows.nbytes())}));
  for (const int rank : ranks_without_store_) {
    const auto request = as_span<const int64_t>(requests).subspan(2 * rank);
    for (int64_t transferred = 0; transferred < request[1]; transferred += kMessageBytes) {
      const int64_t bytes = std::min(kMessageBytes, request[1] - transferred);
      if (group_.rank() == rank)
        group_.receive(rows.view({-1}).view(at::kByte).narrow(0, transferred, bytes), serving_rank_);
      if (group_.rank() != serving_rank_) continue;
      const at::Tensor chunk = allocate_unpooled({bytes}, at::kByte);
      store_->read_bytes(array, request[0] + transferred, as_byte_span(chunk));
      group_.send(chunk, rank);
    }
  }
  return rows;
}

}  // namespace shardsage
