#pragma once

#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/sampler/share.h>

namespace shardsage {

// The nodes that an output contains, in the order of its rows.
class NodeSelection {
 public:
  enum class Duplicates { merge, keep };

  // All nodes of the ascending `node_types`, ordered by input index.
  NodeSelection(Group group, const Share& share, std::span<const int32_t> node_types);
  // `input_indices` may contain duplicates. A negative one selects no node, which only fill_from_rank_zero()
  // allows.
  NodeSelection(Group group, const Share& share, const at::Tensor& input_indices,
                Duplicates duplicates = Duplicates::merge);

  const Group& group() const { return group_; }
  int64_t size() const { return size_; }
  // The selected rows of the local partition, ascending and unique. With Duplicates::keep, one for each of
  // output_rows().
  const at::Tensor& rows() const { return rows_; }

  // The ascending output rows whose nodes are local.
  const at::Tensor& output_rows() const { return output_rows_; }

  // For each of rows(), the output rows that contain it.
  Csr group_output_rows() const { return coo_to_csr(row_positions_, output_rows_, rows_.numel()); }

  // Collective. `values` has a row for each of rows(). On rank 0, calls sink(input_indices, chunk) for
  // consecutive chunks of the output, of bounded size.
  void stream_to_rank_zero(const at::Tensor& values,
                           const std::function<void(const at::Tensor&, const at::Tensor&)>& sink) const;
  // Collective. The inverse of stream_to_rank_zero(): on rank 0, source(chunk) fills consecutive chunks,
  // whose rows are scattered into `values` on their owner ranks.
  void fill_from_rank_zero(const at::Tensor& values,
                           const std::function<void(const at::Tensor&)>& source) const;

 private:
  // The output rows [output_begin, output_begin + count), and the local ones among them.
  struct Chunk {
    int64_t output_begin;
    int64_t count;
    AllToAllPlan to_rank_zero;
    // Positions in rows_.
    at::Tensor row_positions;
    // On rank 0: the position in the chunk of each received row.
    at::Tensor received_positions;
  };
  void for_each_chunk(int64_t dimension, const std::function<void(const Chunk&)>& body) const;
  at::Tensor list_input_indices(int64_t begin, int64_t count) const;

  struct Range {
    int64_t first_output_row;
    int64_t first_input_index;
  };

  Group group_;
  // One for each selected node type, if `input_indices_` is undefined.
  std::vector<Range> ranges_;
  at::Tensor input_indices_;
  int64_t size_ = 0;
  at::Tensor rows_;
  // For each of output_rows_, row_positions_ holds its position in rows_.
  at::Tensor output_rows_;
  at::Tensor row_positions_;
};

}  // namespace shardsage
