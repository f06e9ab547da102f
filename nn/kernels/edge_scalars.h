// Kernels that compute a few scalars per edge. Each is a function of one item, which the host and the GPU
// both compile.
#pragma once

#include <shardsage/nn/kernels/edge_args.h>

#include <cmath>
#include <cstring>

namespace shardsage::kernel_args {

// The softmax of each head's scores over the edges of one row.
struct EdgeSoftmax {
  EdgeGroups groups;
  int64_t head_count = 0;
  const float* scores = nullptr;
  float* out = nullptr;

  SHARDSAGE_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t begin = groups.indptr[row];
    const int64_t end = groups.indptr[row + 1];
    for (int64_t head = 0; head < head_count; ++head) {
      float maximum = -INFINITY;
      for (int64_t entry = begin; entry < end; ++entry) {
        const float score = scores[groups.get_edge_id(entry) * head_count + head];
        maximum = score > maximum ? score : maximum;
      }
      float total = 0;
      for (int64_t entry = begin; entry < end; ++entry) {
        const int64_t index = groups.get_edge_id(entry) * head_count + head;
        out[index] = std::exp(scores[index] - maximum);
        total += out[index];
      }
      const float scale = 1 / total;
      for (int64_t entry = begin; entry < end; ++entry)
        out[groups.get_edge_id(entry) * head_count + head] *= scale;
    }
  }
};

struct EdgeSoftmaxBackward {
  EdgeGroups groups;
  int64_t head_count = 0;
  const float* softmax = nullptr;
  const float* grad_output = nullptr;
  float* out = nullptr;

  SHARDSAGE_HOST_DEVICE void operator()(int64_t row) const {
    for (int64_t head = 0; head < head_count; ++head) {
      float total = 0;
      for (int64_t entry = groups.indptr[row]; entry < groups.indptr[row + 1]; ++entry) {
        const int64_t index = groups.get_edge_id(entry) * head_count + head;
        total += softmax[index] * grad_output[index];
      }
      for (int64_t entry = groups.indptr[row]; entry < groups.indptr[row + 1]; ++entry) {
        const int64_t index = groups.get_edge_id(entry) * head_count + head;
        out[index] = softmax[index] * (grad_output[index] - total);
      }
    }
  }
};

// The dropout multiplier of each edge and head of one row. It is keyed by the row's input index and the
// edge's position in the row, neither of which depends on the ranks.
struct EdgeDropout {
  EdgeGroups groups;
  int64_t head_count = 0;
  DropoutMask mask;
  // If null, the row number is used.
  const int32_t* input_indices = nullptr;
  float* out = nullptr;

  SHARDSAGE_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t input_index = input_indices != nullptr ? input_indices[row] : row;
    uint32_t counter = 0;
    for (int64_t entry = groups.indptr[row]; entry < groups.indptr[row + 1]; ++entry) {
      for (int64_t head = 0; head < head_count; ++head)
        out[groups.get_edge_id(entry) * head_count + head] = mask.get_scale(input_index, counter++);
    }
  }
};

// The weights that average each run of edges with equal relation in one row. See compute_relation_weights().
struct RelationWeights {
  static constexpr int kMaxHeadCount = 4;

  EdgeGroups groups;
  // 0 selects the plain mean, with one column.
  int64_t head_count = 0;
  // Each may be null.
  const int32_t* relations = nullptr;
  const int32_t* degrees = nullptr;
  const float* ages = nullptr;
  float* out = nullptr;

  SHARDSAGE_HOST_DEVICE void operator()(int64_t row) const {
    const int64_t row_end = groups.indptr[row + 1];
    for (int64_t begin = groups.indptr[row], end = begin; begin < row_end; begin = end) {
      while (end < row_end && get_relation(end) == get_relation(begin)) ++end;
      write_run(begin, end);
    }
  }

  SHARDSAGE_HOST_DEVICE int32_t get_relation(int64_t entry) const {
    return relations != nullptr ? relations[groups.get_edge_id(entry)] : 0;
  }

  SHARDSAGE_HOST_DEVICE void write_run(int64_t begin, int64_t end) const {
    const auto length = static_cast<float>(end - begin);
    if (head_count == 0) {
      for (int64_t entry = begin; entry < end; ++entry) out[groups.get_edge_id(entry)] = 1 / length;
      return;
    }
    float totals[kMaxHeadCount] = {};
    for (int64_t entry = begin; entry < end; ++entry) {
      const int64_t edge = groups.get_edge_id(entry);
      const float recency = ages != nullptr ? 1 / (1 + ages[edge]) : 1;
      const float weights[kMaxHeadCount] = {1, 1, std::sqrt(recency), recency};
      for (int64_t head = 0; head < head_count; ++head) {
        out[edge * head_count + head] = weights[head];
        totals[head] += weights[head];
      }
    }
    const float degree = degrees != nullptr ? static_cast<float>(degrees[groups.get_edge_id(begin)]) : length;
    for (int64_t head = 0; head < head_count; ++head) {
      const float scale = (head == 0 ? std::log(1 + degree) / 2 : 1) / totals[head];
      for (int64_t entry = begin; entry < end; ++entry)
        out[groups.get_edge_id(entry) * head_count + head] *= scale;
    }
  }
};

// The logarithmic bucket of one edge's age. It is the exponent and two mantissa bits of 1 + age, so all
// devices agree on it.
struct AgeBuckets {
  static constexpr int32_t kPerOctave = 4;
  // 2^33 seconds are 272 years.
  static constexpr int32_t kCount = 33 * kPerOctave;

  const float* ages = nullptr;
  int32_t* out = nullptr;

  SHARDSAGE_HOST_DEVICE void operator()(int64_t edge) const {
    const float shifted = 1 + ages[edge];
    int32_t bits = 0;
    memcpy(&bits, &shifted, sizeof(bits));
    const int32_t bucket = (bits >> 21) - 127 * kPerOctave;
    out[edge] = bucket < 0 ? 0 : bucket < kCount ? bucket : kCount - 1;
  }
};

}  // namespace shardsage::kernel_args
