#include <ATen/ops/stack.h>
#include <shardsage/sampler/distributed/owner_exchange.h>
#include <shardsage/sampler/link/event_history.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>

#include <array>
#include <cmath>

namespace shardsage {
namespace {

constexpr std::array<int64_t, 4> kWindowSizes{1, 3, 10, std::numeric_limits<int64_t>::max()};
constexpr int64_t kIndexCount = 3;

// Falls from 4 at an age of zero to 0 at about 15 years.
float encode_recency(Time age) {
  return std::max(0.0F, 4 - std::log1p(static_cast<float>(age) / kMicrosecondsPerSecond) / 5);
}

}  // namespace

EventIndex::EventIndex(int64_t row_count, const at::Tensor& rows, const at::Tensor& partners,
                       const at::Tensor& times, const at::Tensor& edge_indices, const at::Tensor& values)
    : value_count_(values.size(1)),
      partners_(partners.defined() ? rows.numel() : 0),
      times_(rows.numel()),
      sums_(values.numel()) {
  const Csr by_row = coo_to_csr(rows, make_range(0, rows.numel()), row_count);
  indptr_ = by_row.indptr;
  const auto indptr = as_span<const int64_t>(indptr_);
  const auto order = as_span<int32_t>(by_row.indices);
  const auto partner = as_span<const NodeId>(partners);
  const auto time = as_span<const Time>(times);
  const auto edge_index = as_span<const int64_t>(edge_indices);
  const auto value = as_span<const float>(values);
  const auto get_sort_key = [&](int32_t event) {
    return std::tuple<int32_t, Time, int64_t>(partner.empty() ? NodeId(0) : partner[event], time[event],
                                              edge_index[event]);
  };
  parallel_for_segments(indptr, kIndexGrain, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      std::ranges::sort(order.subspan(indptr[row], indptr[row + 1] - indptr[row]), {}, get_sort_key);
      for (int64_t i = indptr[row]; i < indptr[row + 1]; ++i) {
        times_[i] = time[order[i]];
        if (!partner.empty()) partners_[i] = partner[order[i]];
        const bool starts_group = i == indptr[row] || (!partner.empty() && partners_[i] != partners_[i - 1]);
        for (int64_t column = 0; column < value_count_; ++column) {
          sums_[i * value_count_ + column] = value[order[i] * value_count_ + column] +
                                             (starts_group ? 0 : sums_[(i - 1) * value_count_ + column]);
        }
      }
    }
  });
}

int64_t EventIndex::count_features(int64_t value_count) {
  return 1 + std::ssize(kWindowSizes) * (1 + value_count);
}

void EventIndex::summarize(Row row, NodeId partner, Time time, float* output) const {
  const int64_t* offset = indptr_.const_data_ptr<int64_t>() + row;
  int64_t begin = offset[0];
  int64_t end = offset[1];
  if (!partners_.empty()) {
    const auto [first, last] = std::equal_range(partners_.begin() + begin, partners_.begin() + end, partner);
    begin = first - partners_.begin();
    end = last - partners_.begin();
  }
  end = std::lower_bound(times_.begin() + begin, times_.begin() + end, time) - times_.begin();
  std::fill_n(output, count_features(value_count_), 0);
  if (begin == end) return;
  *output++ = std::log1p(static_cast<float>(end - begin)) / 2;
  for (const int64_t window_size : kWindowSizes) {
    const int64_t first = end - std::min(window_size, end - begin);
    *output++ = encode_recency(time - times_[first]);
    for (int64_t column = 0; column < value_count_; ++column) {
      const double sum = sums_[(end - 1) * value_count_ + column] -
                         (first > begin ? sums_[(first - 1) * value_count_ + column] : 0);
      *output++ = static_cast<float>(sum / (end - first));
    }
  }
}

EventHistory::EventHistory(const Group& group, const Ownership& ownership, const Events& events,
                           const at::Tensor& values)
    : ownership_(ownership), value_count_(values.size(1)) {
  const at::Tensor rows = events.destinations.sub(ownership.first_id);
  const OwnerExchange to_sources(group, ownership, events.sources);
  const at::Tensor sent_times = to_sources.send(events.times);
  const at::Tensor sent_indices = to_sources.send(events.edge_indices);
  const at::Tensor sent_values =
      value_count_ > 0 ? to_sources.send(values) : allocate_pooled({sent_times.numel(), 0});
  const int64_t row_count = ownership.node_count;
  indices_.emplace_back(row_count, rows, at::Tensor(), events.times, events.edge_indices, values);
  indices_.emplace_back(row_count, to_sources.get_requested_rows(), at::Tensor(), sent_times, sent_indices,
                        sent_values);
  indices_.emplace_back(row_count, rows, events.sources, events.times, events.edge_indices, values);
}

int64_t EventHistory::count_features(int64_t value_count) {
  return 2 * kIndexCount * EventIndex::count_features(value_count);
}

at::Tensor EventHistory::compute_features(const Group& group, const at::Tensor& nodes,
                                          const at::Tensor& times) const {
  const at::Tensor destinations = nodes.slice(1, 1);
  const at::Tensor pairs = at::stack({nodes.narrow(1, 0, 1).expand_as(destinations), destinations}, 2);
  // Each endpoint's owner describes that endpoint, with the other one as its partner.
  const OwnerExchange exchange(group, ownership_, pairs.flatten());
  const at::Tensor partners = exchange.send(pairs.flip(2).flatten());
  const at::Tensor query_times =
      exchange.send(times.view({times.numel(), 1, 1}).expand_as(pairs).flatten().contiguous());

  const auto row = as_span<const Row>(exchange.get_requested_rows());
  const auto partner = as_span<const NodeId>(partners);
  const auto time = as_span<const Time>(query_times);
  const int64_t dimension = EventIndex::count_features(value_count_);
  const at::Tensor summaries = allocate_pooled({std::ssize(row), kIndexCount * dimension});
  float* output = summaries.data_ptr<float>();
  parallel_for(row.size(), 256, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      for (int64_t index = 0; index < kIndexCount; ++index)
        indices_[index].summarize(row[i], partner[i], time[i],
                                  output + (i * kIndexCount + index) * dimension);
    }
  });
  return exchange.reply(summaries).view({pairs.size(0), pairs.size(1), count_features(value_count_)});
}

}  // namespace shardsage
