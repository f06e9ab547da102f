#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <shardsage/base/error.h>
#include <shardsage/graph/graph.h>
#include <shardsage/tensor/device_read.h>
#include <shardsage/tensor/primitives.h>

#include <mutex>

namespace shardsage {

struct Graph::Structure {
  Csr in_csr;
  int64_t num_src = 0;
  std::recursive_mutex mutex;
  std::optional<Csr> out_csr;
  std::map<std::string, std::vector<at::Tensor>> cache;
};

namespace {

void check_graph_size(int64_t count) {
  require(count >= 0 && count <= kMaxNodes,
          "the node and edge counts of a Graph must be from 0 to {}, not {}", kMaxNodes, count);
}

Graph build_from_edges(Graph::Kind kind, const at::Tensor& src, const at::Tensor& dst, int64_t num_src,
                       int64_t num_dst) {
  require(src.numel() == dst.numel(), "the edges have {} sources but {} destinations", src.numel(),
          dst.numel());
  for (const int64_t count : {num_src, num_dst, src.numel()}) check_graph_size(count);
  require_device(dst.device(), src);
  return {
      kind,
      coo_to_csr(validate_ids(dst, num_dst, "destination"), validate_ids(src, num_src, "source"), num_dst),
      num_src};
}

at::Tensor make_id_tensor(int64_t id) { return to_tensor(std::vector{id}); }

}  // namespace

Graph Graph::homogeneous(const at::Tensor& src, const at::Tensor& dst, int64_t num_nodes) {
  return build_from_edges(Kind::homogeneous, src, dst, num_nodes, num_nodes);
}

Graph Graph::bipartite(const at::Tensor& src, const at::Tensor& dst, int64_t num_src, int64_t num_dst) {
  return build_from_edges(Kind::bipartite, src, dst, num_src, num_dst);
}

Graph Graph::block(const at::Tensor& src, const at::Tensor& dst, int64_t num_src, int64_t num_dst) {
  require(num_dst <= num_src, "a block requires num_dst <= num_src, but they are {} and {}", num_dst,
          num_src);
  return build_from_edges(Kind::block, src, dst, num_src, num_dst);
}

Graph::Graph(Kind kind, Csr csr, int64_t num_src)
    : Graph(kind, std::make_shared<Structure>(std::move(csr), num_src)) {}

Graph::Graph(Kind kind, std::shared_ptr<Structure> structure)
    : kind_(kind),
      structure_(std::move(structure)),
      data_{.sources = {num_src(), is_homogeneous() ? "nodes" : "source nodes"},
            .destinations = {num_dst(), "destination nodes"},
            .edges = {num_edges(), "edges"}} {}

int64_t Graph::num_nodes() const {
  require(is_homogeneous(), "this graph has {} sources and {} destinations: use num_src() or num_dst()",
          num_src(), num_dst());
  return num_src();
}

int64_t Graph::num_src() const { return structure_->num_src; }

const Csr& Graph::in_csr() const { return structure_->in_csr; }

Graph Graph::to(at::Device target) const {
  if (target == device()) return *this;
  return map([&](const at::Tensor& tensor) { return to_device(tensor, target); });
}

Graph Graph::map(const TensorMap& transform) const {
  const auto& [indptr, indices, entry_edge_ids] = in_csr();
  Graph graph(kind_, {transform(indptr), transform(indices), transform(entry_edge_ids)}, num_src());
  for (const auto fields : {&Data::sources, &Data::destinations, &Data::edges}) {
    for (const auto& [name, value] : data_.*fields) (graph.data_.*fields).set(name, transform(value));
  }
  graph.parent_info_ = {transform(parent_info_.ids), transform(parent_info_.in_degrees),
                        transform(parent_info_.out_degrees), parent_info_.key};
  graph.random_key_count_ = random_key_count_;
  return graph;
}

Graph Graph::without_data() const { return {kind_, structure_}; }

const Csr& Graph::out_csr() const {
  const std::scoped_lock lock(structure_->mutex);
  if (!structure_->out_csr) structure_->out_csr = transpose(in_csr(), num_src());
  return *structure_->out_csr;
}

std::vector<at::Tensor> Graph::get_or_compute(const std::string& name,
                                              const std::function<std::vector<at::Tensor>()>& compute) const {
  const std::scoped_lock lock(structure_->mutex);
  const auto found = structure_->cache.find(name);
  return found != structure_->cache.end() ? found->second : structure_->cache[name] = compute();
}

DegreeOrder Graph::sort_by_in_degree() const {
  const std::vector<at::Tensor> cached = get_or_compute("degree order", [&] {
    const auto [degrees, order] = in_degrees().sort(/*stable=*/std::optional(true), 0, /*descending=*/true);
    return std::vector{order, read_to_host(degrees)};
  });
  return {cached[0], cached[1]};
}

void Graph::visit_tensors(const std::function<void(const at::Tensor&)>& visit) const {
  map([&](const at::Tensor& tensor) { return visit(tensor), tensor; });
  const std::scoped_lock lock(structure_->mutex);
  if (const auto& csr = structure_->out_csr)
    std::ranges::for_each(std::array{csr->indptr, csr->indices, csr->edge_ids}, visit);
  for (const auto& [name, tensors] : structure_->cache) std::ranges::for_each(tensors, visit);
}

at::Tensor Graph::edge_sources() const {
  return get_or_compute("edge sources", [&] { return std::vector{compute_edge_columns(in_csr())}; })[0];
}

at::Tensor Graph::edge_destinations() const {
  return get_or_compute("edge destinations", [&] { return std::vector{compute_edge_rows(in_csr())}; })[0];
}

std::pair<at::Tensor, at::Tensor> Graph::edges() const {
  return {compute_edge_columns(in_csr()).to(at::kLong), compute_edge_rows(in_csr()).to(at::kLong)};
}

at::Tensor Graph::in_degrees() const { return in_csr().indptr.diff(); }

at::Tensor Graph::out_degrees() const { return out_csr().indptr.diff(); }

int64_t Graph::edge_ids(int64_t u, int64_t v) const {
  return edge_ids(make_id_tensor(u), make_id_tensor(v)).item<int64_t>();
}

at::Tensor Graph::edge_ids(const at::Tensor& u, int64_t v) const { return edge_ids(u, make_id_tensor(v)); }

at::Tensor Graph::edge_ids(int64_t u, const at::Tensor& v) const { return edge_ids(make_id_tensor(u), v); }

at::Tensor Graph::edge_ids(const at::Tensor& u, const at::Tensor& v) const {
  require(u.numel() == v.numel() || u.numel() == 1 || v.numel() == 1,
          "cannot pair {} sources with {} destinations", u.numel(), v.numel());
  const std::vector<at::Tensor> host_csr = get_or_compute("host out_csr", [&] {
    return std::vector{out_csr().indptr.cpu(), out_csr().indices.cpu(), out_csr().edge_ids.cpu()};
  });
  const auto indptr = as_span<const int64_t>(host_csr[0]);
  const int32_t* indices = host_csr[1].const_data_ptr<int32_t>();
  const auto entry_edge_ids = as_span<const int32_t>(host_csr[2]);
  const at::Tensor sources = validate_ids(u, num_src(), "source").cpu();
  const at::Tensor destinations = validate_ids(v, num_dst(), "destination").cpu();
  const auto find_edge_id = [&, source_ids = as_span<const int32_t>(sources),
                             destination_ids = as_span<const int32_t>(destinations)](int64_t i) {
    const int32_t source = source_ids[source_ids.size() == 1 ? 0 : i];
    const int32_t destination = destination_ids[destination_ids.size() == 1 ? 0 : i];
    const int32_t* end = indices + indptr[source + 1];
    const int32_t* found = std::lower_bound(indices + indptr[source], end, destination);
    require(found != end && *found == destination, "there is no edge from {} to {}", source, destination);
    return entry_edge_ids[found - indices];
  };
  return tabulate<int64_t>(u.numel() == 1 ? v.numel() : u.numel(), find_edge_id).to(device());
}

Graph Graph::copy_data_to(Graph graph, const TensorMap& transform_edge_data) const {
  graph.ndata() = ndata();
  for (const auto& [name, value] : edata()) graph.edata().set(name, transform_edge_data(value));
  return graph;
}

Graph Graph::remove_self_loops() const {
  const auto [src, dst] = edges();
  const auto drop_loop_rows = [kept_edge_ids = src.ne(dst).nonzero().flatten()](const at::Tensor& value) {
    return value.index_select(0, kept_edge_ids);
  };
  return copy_data_to(homogeneous(drop_loop_rows(src), drop_loop_rows(dst), num_nodes()), drop_loop_rows);
}

Graph Graph::add_self_loops() const {
  check_graph_size(num_edges() + num_nodes());
  return copy_data_to({kind_, add_diagonal(in_csr()), num_nodes()}, [&](const at::Tensor& value) {
    std::vector<int64_t> shape = value.sizes().vec();
    shape[0] = num_nodes();
    return at::cat({value, value.new_ones(shape)});
  });
}

Fields& Graph::ndata() {
  require(is_homogeneous(), "this graph has {} sources and {} destinations: use srcdata() or dstdata()",
          num_src(), num_dst());
  return data_.sources;
}

at::Tensor Graph::src_ids() const {
  require(parent_info_.ids.defined() && parent_info_.ids.numel() == num_src(),
          "this graph has no original ids for its source nodes");
  return parent_info_.ids.to(at::kLong);
}

at::Tensor Graph::dst_ids() const {
  require(parent_info_.ids.defined(), "this graph has no original ids for its destination nodes");
  return parent_info_.ids.narrow(0, 0, num_dst()).to(at::kLong);
}

void Graph::set_parent_info(ParentGraphInfo parent_info) {
  parent_info_ = std::move(parent_info);
  random_key_count_ = std::make_shared<uint64_t>(0);
}

RandomKey Graph::next_random_key() const {
  if (parent_info_.key) return parent_info_.key->derive((*random_key_count_)++);
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return RandomKey(generator.get<at::CPUGeneratorImpl>()->random64());
}

}  // namespace shardsage
