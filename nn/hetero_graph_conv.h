#pragma once

#include <shardsage/graph/block.h>
#include <shardsage/nn/conv.h>

#include <compare>
#include <map>
#include <optional>
#include <string>

namespace shardsage {

struct CanonicalEdgeType {
  std::string source_type;
  std::string name;
  std::string destination_type;

  auto operator<=>(const CanonicalEdgeType&) const = default;
};

// One graph for each edge type, from the nodes of its source type to those of its destination type.
using HeteroGraph = std::map<CanonicalEdgeType, Graph>;

// The features of each node type, or a pair of them for sources and destinations. Without a pair, the
// destinations of a type are its first sources.
struct HeteroInput {
  HeteroInput(TensorsByType sources) : src(std::move(sources)) {}
  HeteroInput(std::pair<TensorsByType, TensorsByType> pair)
      : src(std::move(pair.first)), dst(std::move(pair.second)) {}

  TensorsByType src;
  std::optional<TensorsByType> dst;
};

// Runs one layer for each edge type, and sums the results for each destination type, as in DGL. The layers
// are named mods.NAME.
class HeteroGraphConvImpl : public torch::nn::Module {
 public:
  // The keys are the names of the edge types.
  explicit HeteroGraphConvImpl(std::map<std::string, std::shared_ptr<Conv>> layers);

  // An edge type is skipped if `x` lacks one of its node types. `edge_weights` is keyed by the names of edge
  // types.
  TensorsByType forward(const HeteroGraph& graph, const HeteroInput& x,
                        const TensorsByType& edge_weights = {});

 private:
  std::map<std::string, std::shared_ptr<Conv>> layers_;
};
TORCH_MODULE(HeteroGraphConv);

}  // namespace shardsage
