// Assigns the training examples to steps and ranks.
#pragma once

#include <shardsage/base/random.h>
#include <shardsage/sampler/share.h>

namespace shardsage {

// A rank's training examples.
struct Examples {
  // The number of examples on all ranks together.
  int64_t global_count = 0;
  // Each example's global index in [0, global_count), as int64. It must not depend on the partition.
  at::Tensor indices;
  at::Tensor seeds;
  at::Tensor targets;
  // The Time of each seed. Undefined if the examples have none.
  at::Tensor times;
  // Further data of the task, with one row per example. A BatchBuilder may return tensors of any shape, which
  // the Loader moves to the device like `targets`.
  std::vector<at::Tensor> columns;
};

// The examples of `split` whose nodes this rank owns, with their labels and times: the rows of the target
// table if the store has one, and otherwise the labeled nodes.
Examples labelled_nodes(const Share& share, Split split = Split::train);

// The schedule of one epoch. Step t takes the t-th slice of a permutation of all examples. Each rank
// processes the examples that it owns, up to an equal fraction of the batch, and sends the surplus to other
// ranks.
class Schedule {
 public:
  // Collective.
  Schedule(const Group& group, const Examples& local_examples, int64_t batch_size, RandomKey key);

  // This rank's local batch of `step`. Its global_count is the size of the global batch, and its indices are
  // positions in the global batch.
  Examples get_local_batch(int64_t step) const;

 private:
  int64_t batch_size_;
  // Sorted by `indices`, which holds positions in the epoch's permutation.
  Examples local_examples_;
};

}  // namespace shardsage
