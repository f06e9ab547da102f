// DGL's update_all and apply_edges, with built-in and user-defined message and reduce functions.
#pragma once

#include <shardsage/graph/graph.h>
#include <shardsage/nn/edge_softmax.h>

#include <functional>
#include <map>
#include <string>
#include <variant>

namespace shardsage {

using Named = std::map<std::string, at::Tensor>;

// The fields of an edge batch or a node batch. Each field's rows are gathered lazily, on access.
class BatchFields {
 public:
  explicit BatchFields(std::function<at::Tensor(const std::string&)> fetch) : fetch_(std::move(fetch)) {}
  at::Tensor operator[](const std::string& name) const { return fetch_(name); }

 private:
  std::function<at::Tensor(const std::string&)> fetch_;
};

struct EdgeBatch {
  BatchFields src;
  BatchFields dst;
  BatchFields data;
};

struct NodeBatch {
  BatchFields data;
  // Shape (nodes, in-degree, ...). All nodes of a batch have the same in-degree; messages are in edge order.
  BatchFields mailbox;
};

namespace fn {

// Field names of a built-in message function. An empty `source` or `edge` omits that operand.
struct Message {
  std::string source;
  std::string edge;
  std::string out;
};

// A built-in message function of both endpoints' fields.
struct EndpointMessage {
  enum Kind { kAdd, kDot } kind;
  std::string source;
  std::string destination;
  std::string out;
};

struct Reduce {
  enum Kind { kSum, kMean, kMax, kMin } kind;
  std::string message;
  std::string out;
};

inline Message copy_u(std::string u, std::string out) { return {std::move(u), "", std::move(out)}; }
inline Message copy_e(std::string e, std::string out) { return {"", std::move(e), std::move(out)}; }
inline Message u_mul_e(std::string u, std::string e, std::string out) {
  return {std::move(u), std::move(e), std::move(out)};
}
inline EndpointMessage u_add_v(std::string u, std::string v, std::string out) {
  return {EndpointMessage::kAdd, std::move(u), std::move(v), std::move(out)};
}
// The dot product over the last dimension, which keeps size 1. It stores no tensor of edges x features.
inline EndpointMessage u_dot_v(std::string u, std::string v, std::string out) {
  return {EndpointMessage::kDot, std::move(u), std::move(v), std::move(out)};
}

inline Reduce sum(std::string message, std::string out) {
  return {Reduce::kSum, std::move(message), std::move(out)};
}
inline Reduce mean(std::string message, std::string out) {
  return {Reduce::kMean, std::move(message), std::move(out)};
}
inline Reduce max(std::string message, std::string out) {
  return {Reduce::kMax, std::move(message), std::move(out)};
}
inline Reduce min(std::string message, std::string out) {
  return {Reduce::kMin, std::move(message), std::move(out)};
}

}  // namespace fn

using EdgeFunction = std::function<Named(const EdgeBatch&)>;
using NodeFunction = std::function<Named(const NodeBatch&)>;
using MessageFunction = std::variant<fn::Message, fn::EndpointMessage, EdgeFunction>;
using ReduceFunction = std::variant<fn::Reduce, NodeFunction>;

// Computes `message` on each edge, reduces each destination's incoming messages (zeros if it has none), and
// runs `apply` on the destinations. The results are stored in graph.dstdata().
void update_all(Graph& graph, const MessageFunction& message, const ReduceFunction& reduce,
                const NodeFunction& apply = {});

// Computes `message` on each edge, and stores the results in graph.edata().
void apply_edges(Graph& graph, const MessageFunction& message);

}  // namespace shardsage
