// Stores parsed edges in binary form, so that the input is parsed once however often the edges are read.
#pragma once

#include <shardsage/io/bytes.h>
#include <shardsage/store/dataset.h>

namespace shardsage::ingest {

class EdgeSpool {
 public:
  // Either all edges have a weight, or none has.
  void add(InputIndex source, InputIndex destination, std::optional<float> weight = {});
  // `endpoints` is interleaved: source, destination, source and so on.
  void add(const std::vector<InputIndex>& endpoints, const std::vector<float>& weights);

  int64_t edge_count() const {
    return (endpoints_->size() / int64_t{sizeof(InputIndex)} + std::ssize(pending_endpoints_)) / 2;
  }
  EdgeList finish(const std::string& name, int64_t node_count);

 private:
  void flush();

  std::shared_ptr<Spool> endpoints_ = std::make_shared<Spool>();
  std::shared_ptr<Spool> weights_ = std::make_shared<Spool>();
  std::vector<InputIndex> pending_endpoints_;
  std::vector<float> pending_weights_;
};

}  // namespace shardsage::ingest
