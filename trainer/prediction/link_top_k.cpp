#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/trainer/prediction/link_top_k.h>

#include <cmath>

namespace shardsage {
namespace {

constexpr int64_t kCandidateBlockSize = 256;
constexpr int64_t kScanLength = 64;

bool is_better_entry(TopKSearch::Entry a, TopKSearch::Entry b) {
  return a.score != b.score ? a.score > b.score : a.input_index < b.input_index;
}

// Branch-free and of fixed length, so that the compiler vectorizes it.
bool has_score_above(const float* scores, float threshold) {
  int32_t count = 0;
  for (int64_t i = 0; i < kScanLength; ++i) count += scores[i] > threshold ? 1 : 0;
  return count > 0;
}

}  // namespace

std::vector<kernels::PackedMatrix> pack_candidates(const at::Tensor& embeddings) {
  std::vector<kernels::PackedMatrix> blocks;
  for (int64_t begin = 0; begin < embeddings.size(0); begin += kCandidateBlockSize)
    blocks.emplace_back(embeddings.slice(0, begin, begin + kCandidateBlockSize).t());
  return blocks;
}

TopKSearch::TopKSearch(int64_t top_count, const at::Tensor& candidates, Csr excluded)
    : top_count_(top_count),
      candidates_(candidates),
      excluded_(std::move(excluded)),
      heaps_(excluded_.row_count()),
      thresholds_(excluded_.row_count(), -INFINITY) {}

void TopKSearch::push(int64_t source, Entry entry) {
  std::vector<Entry>& heap = heaps_[source];
  if (heap.size() == top_count_) {
    if (!is_better_entry(entry, heap.front())) return;
    std::ranges::pop_heap(heap, is_better_entry);
    heap.pop_back();
  }
  heap.push_back(entry);
  std::ranges::push_heap(heap, is_better_entry);
  if (heap.size() == top_count_) thresholds_[source] = heap.front().score;
}

void TopKSearch::add_row(int64_t source, int64_t first_candidate, std::span<const float> scores) {
  const float& threshold = thresholds_[source];
  for (int64_t begin = 0; begin < std::ssize(scores); begin += kScanLength) {
    const int64_t end = std::min(std::ssize(scores), begin + kScanLength);
    if (end - begin == kScanLength && !has_score_above(&scores[begin], threshold)) continue;
    const int64_t* offset = excluded_.indptr.const_data_ptr<int64_t>() + source;
    const int32_t* excluded = excluded_.indices.const_data_ptr<int32_t>();
    for (int64_t i = begin; i < end; ++i) {
      if (scores[i] > threshold &&
          !std::binary_search(excluded + offset[0], excluded + offset[1], first_candidate + i))
        push(source, {scores[i], candidates_.const_data_ptr<int32_t>()[first_candidate + i]});
    }
  }
}

void TopKSearch::add_scores(int64_t first_source, int64_t first_candidate, const at::Tensor& scores) {
  const auto values = as_span<const float>(scores);
  const int64_t column_count = scores.size(1);
  parallel_tasks(scores.size(0), [&](int64_t row) {
    add_row(first_source + row, first_candidate, values.subspan(row * column_count, column_count));
  });
}

void TopKSearch::add_dot_products(const at::Tensor& sources,
                                  const std::vector<kernels::PackedMatrix>& blocks) {
  const float* source_values = as_span<const float>(sources).data();
  const int64_t dimension = sources.size(1);
  const int64_t candidate_count = candidates_.numel();
  parallel_for(sources.size(0), kernels::kTileRows, [&](int64_t begin, int64_t end) {
    // A row stride of an odd number of cache lines keeps a column's elements from mapping to one cache set.
    constexpr int64_t kStride = kCandidateBlockSize + 16;
    const at::Tensor tile = allocate_pooled({kernels::kTileRows, kStride});
    const auto scores = as_span<float>(tile);
    for (int64_t first = 0; const kernels::PackedMatrix& block : blocks) {
      block.multiply(end - begin, {source_values + begin * dimension, dimension}, {scores.data(), kStride});
      const int64_t count = std::min(kCandidateBlockSize, candidate_count - first);
      for (int64_t source = begin; source < end; ++source)
        add_row(source, first, scores.subspan((source - begin) * kStride, count));
      first += count;
    }
  });
}

void TopKSearch::merge_on_rank_zero(const Group& group) {
  std::vector<Row> sources;
  std::vector<float> scores;
  std::vector<InputIndex> input_indices;
  for (Row source = 0; group.rank() > 0 && source < std::ssize(heaps_); ++source) {
    for (const auto [score, input_index] : heaps_[source]) {
      sources.push_back(source);
      scores.push_back(score);
      input_indices.push_back(input_index);
    }
  }
  const AllToAllPlan to_rank_zero(group, allocate_pooled({std::ssize(sources)}, at::kInt).zero_());
  const std::array received{to_rank_zero.send(to_tensor(sources)), to_rank_zero.send(to_tensor(scores)),
                            to_rank_zero.send(to_tensor(input_indices))};
  const auto source = as_span<const Row>(received[0]);
  const auto score = as_span<const float>(received[1]);
  const auto input_index = as_span<const InputIndex>(received[2]);
  for (size_t i = 0; i < source.size(); ++i) push(source[i], {score[i], input_index[i]});
}

std::vector<TopKSearch::Entry> TopKSearch::get_sorted_entries(int64_t source) const {
  std::vector<Entry> entries = heaps_[source];
  std::ranges::sort_heap(entries, is_better_entry);
  return entries;
}

}  // namespace shardsage
