// The graphs that layers run on: homogeneous, bipartite, or a block.
#pragma once

#include <shardsage/base/random.h>
#include <shardsage/graph/fields.h>
#include <shardsage/tensor/csr.h>

#include <functional>
#include <memory>
#include <optional>

namespace shardsage {

// Information about the graph that a block was extracted from. Each tensor has one row per source node, with
// the destination nodes first.
struct ParentGraphInfo {
  // The node ids in the parent graph. For blocks sampled from a store, these are input indices.
  at::Tensor ids;
  // Degrees in the parent graph, excluding self-loops. Defined only for sampled blocks.
  at::Tensor in_degrees;
  at::Tensor out_degrees;
  // Set only for sampled blocks. It is identical on every rank, and differs for each step and layer.
  std::optional<RandomKey> key;
};

// The destination nodes in stable descending order of in-degree, as int64.
struct DegreeOrder {
  at::Tensor destinations;
  // The sorted in-degrees, in host memory.
  at::Tensor degrees;
};

// A tensor transformation. It must accept undefined tensors.
using TensorMap = std::function<at::Tensor(const at::Tensor&)>;

// Copies share the immutable structure. Each has independent maps from field names to node and edge data.
class Graph {
 public:
  enum class Kind { homogeneous, bipartite, block };

  // Edge e goes from src[e] to dst[e].
  static Graph homogeneous(const at::Tensor& src, const at::Tensor& dst, int64_t num_nodes);
  static Graph bipartite(const at::Tensor& src, const at::Tensor& dst, int64_t num_src, int64_t num_dst);
  // The first num_dst sources are the destinations.
  static Graph block(const at::Tensor& src, const at::Tensor& dst, int64_t num_src, int64_t num_dst);

  // Constructs a graph from edges that are already grouped by destination, without validating them.
  Graph(Kind kind, Csr csr, int64_t num_src);

  bool is_homogeneous() const { return kind_ == Kind::homogeneous; }
  bool is_block() const { return kind_ == Kind::block; }
  int64_t num_nodes() const;
  int64_t num_src() const;
  int64_t num_dst() const { return in_csr().row_count(); }
  int64_t num_edges() const { return in_csr().entry_count(); }

  at::Device device() const { return in_csr().device(); }
  // Returns the graph with its structure, data and parent info on `device`.
  Graph to(at::Device device) const;
  // Returns the graph with transform(t) in place of each tensor t. `transform` must preserve the values.
  Graph map(const TensorMap& transform) const;

  // Returns only the structure. Save this for a backward pass: the node and edge data would keep all earlier
  // results alive.
  Graph without_data() const;

  // Source and destination of each edge. These and the degrees are int64.
  std::pair<at::Tensor, at::Tensor> edges() const;
  at::Tensor in_degrees() const;
  at::Tensor out_degrees() const;

  // The lowest id of an edge from u to v. If `u` or `v` has a single element, it is broadcast.
  int64_t edge_ids(int64_t u, int64_t v) const;
  at::Tensor edge_ids(const at::Tensor& u, const at::Tensor& v) const;
  at::Tensor edge_ids(const at::Tensor& u, int64_t v) const;
  at::Tensor edge_ids(int64_t u, const at::Tensor& v) const;

  // New homogeneous graphs with the same data. Added edges come last, with edge data of ones.
  Graph remove_self_loops() const;
  Graph add_self_loops() const;

  // On a homogeneous graph, ndata(), srcdata() and dstdata() are the same object.
  Fields& ndata();
  Fields& srcdata() { return data_.sources; }
  Fields& dstdata() { return is_homogeneous() ? data_.sources : data_.destinations; }
  Fields& edata() { return data_.edges; }
  const Fields& ndata() const { return const_cast<Graph*>(this)->ndata(); }
  const Fields& srcdata() const { return data_.sources; }
  const Fields& dstdata() const { return const_cast<Graph*>(this)->dstdata(); }
  const Fields& edata() const { return data_.edges; }

  class Scope;
  // Fields that are set, replaced or removed are restored when the returned Scope is destroyed. In-place
  // writes to their tensors are not.
  [[nodiscard]] Scope local_scope();

  // The original ids of a block's nodes, as int64.
  at::Tensor src_ids() const;
  at::Tensor dst_ids() const;
  const ParentGraphInfo& parent_info() const { return parent_info_; }
  void set_parent_info(ParentGraphInfo parent_info);

  // Returns a new key on each call, derived from ParentGraphInfo::key or else from LibTorch's default
  // generator.
  RandomKey next_random_key() const;

  // Edges grouped by destination, and ordered by edge id within each row.
  const Csr& in_csr() const;
  // Edges grouped by source, and ordered by destination within each row. Built on first use.
  const Csr& out_csr() const;

  // The endpoints of each edge, as int32. Built on first use and cached, so the caller must not modify them.
  at::Tensor edge_sources() const;
  at::Tensor edge_destinations() const;

  // Built on first use.
  DegreeOrder sort_by_in_degree() const;

  // Calls `visit` for each tensor of the structure, the data and the parent info, and for each cached tensor.
  void visit_tensors(const std::function<void(const at::Tensor&)>& visit) const;

  // Runs compute() once per `name` and caches its result. It may depend only on the structure and the tensors
  // of parent_info().
  std::vector<at::Tensor> get_or_compute(const std::string& name,
                                         const std::function<std::vector<at::Tensor>()>& compute) const;

 private:
  struct Structure;
  struct Data {
    Fields sources;
    Fields destinations;
    Fields edges;
  };

  Graph(Kind kind, std::shared_ptr<Structure> structure);
  Graph copy_data_to(Graph graph, const TensorMap& transform_edge_data) const;

  Kind kind_;
  std::shared_ptr<Structure> structure_;
  Data data_;
  ParentGraphInfo parent_info_;
  // Shared by copies, so that two copies never generate the same dropout mask.
  std::shared_ptr<uint64_t> random_key_count_;
};

class Graph::Scope {
 public:
  explicit Scope(Graph& graph) : graph_(graph), saved_(graph.data_) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  ~Scope() { graph_.data_ = std::move(saved_); }

 private:
  Graph& graph_;
  Data saved_;
};

inline Graph::Scope Graph::local_scope() { return Scope(*this); }

}  // namespace shardsage
