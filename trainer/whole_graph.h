#pragma once

#include <shardsage/graph/buffer.h>
#include <shardsage/graph/rows.h>
#include <shardsage/ingest/ingest.h>
#include <shardsage/sampler/features/normalize.h>

namespace shardsage {

// A graph that fits in one process, for a custom training loop. Nodes are numbered in input order.
struct WholeGraph {
  // Edge weights, if there are any, are edata()["weight"].
  Graph graph;
  Rows features;
  // int64 class indices, with -1 for an unlabeled node, or one row of float targets for each node.
  at::Tensor labels;
  int64_t classes = 0;
  // The nodes of each split, as int64 indices.
  at::Tensor train;
  at::Tensor valid;
  at::Tensor test;
};

// Reads a store, or anything that `shardsage train` reads.
WholeGraph load_whole_graph(const InputOptions& input, const Normalization& normalization = {});

}  // namespace shardsage
