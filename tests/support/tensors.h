#pragma once

#include <ATen/ATen.h>
#include <shardsage/graph/graph.h>

#include "support/expect.h"

namespace shardsage::test {

inline at::Tensor make_ids(std::initializer_list<int64_t> values) {
  return at::tensor(at::IntArrayRef(values), at::kLong);
}

inline at::Tensor make_column(std::initializer_list<float> values) {
  return at::tensor(at::ArrayRef<float>(values)).unsqueeze(1);
}

inline std::vector<int64_t> to_vector(const at::Tensor& tensor) {
  const at::Tensor values = tensor.to(at::kCPU, at::kLong).contiguous();
  return {values.const_data_ptr<int64_t>(), values.const_data_ptr<int64_t>() + values.numel()};
}

// Whether norm(actual - expected) <= tolerance * norm(expected) + 1e-7, in the L2 norm over all elements.
inline testing::AssertionResult is_close(const at::Tensor& actual, const at::Tensor& expected,
                                         double tolerance = 1e-5) {
  if (!actual.defined() || actual.sizes() != expected.sizes())
    return testing::AssertionFailure() << "expected a tensor of shape " << expected.sizes();
  const auto error = (actual.to(at::kCPU, at::kDouble) - expected.cpu()).norm().item<double>();
  const auto expected_norm = expected.to(at::kDouble).norm().item<double>();
  if (error <= tolerance * expected_norm + 1e-7) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the error norm is " << error
                                     << ", and the norm of the expected tensor is " << expected_norm;
}

// A graph of unsorted random edges, which can include parallel edges, self-loops and isolated nodes.
inline Graph make_random_edges(Graph::Kind kind, int64_t num_src, int64_t num_dst, int64_t edge_count) {
  if (num_dst == 0) edge_count = 0;
  const at::Tensor src = at::randint(std::max<int64_t>(1, num_src), {edge_count}, at::kLong);
  const at::Tensor dst = (at::rand({edge_count}).square() * num_dst).to(at::kLong);
  if (kind == Graph::Kind::homogeneous) return Graph::homogeneous(src, dst, num_src);
  return (kind == Graph::Kind::block ? Graph::block : Graph::bipartite)(src, dst, num_src, num_dst);
}

}  // namespace shardsage::test
