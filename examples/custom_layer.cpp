// A custom layer, trained across ranks: a learned gate weights each neighbor's message.
//
//   mpirun -np 2 custom_layer DATA RUN
#include <shardsage/base/error.h>
#include <shardsage/graph/block.h>
#include <shardsage/nn/message_passing.h>
#include <shardsage/nn/model.h>
#include <shardsage/trainer/train.h>
#include <torch/nn/modules/linear.h>

using namespace shardsage;

struct GatedMean : torch::nn::Module {
  GatedMean(int64_t in, int64_t out)
      : own(register_module("own", torch::nn::Linear(in, out))),
        value(register_module("value", torch::nn::Linear(in, out))),
        gate(register_module("gate", torch::nn::Linear(in, 1))) {}

  // `block` is passed by value, so the fields set here are local to this call.
  at::Tensor forward(Graph block, const at::Tensor& h) {
    const auto [h_src, h_dst] = expand_as_pair(h, block);
    block.srcdata().set("h", value(h_src) * gate(h_src).sigmoid());
    update_all(block, fn::copy_u("h", "m"), fn::mean("m", "neighbors"));
    return own(h_dst) + block.dstdata()["neighbors"];
  }

  torch::nn::Linear own;
  torch::nn::Linear value;
  torch::nn::Linear gate;
};

struct GatedModel : Model {
  explicit GatedModel(const StackShape& shape)
      : first(register_module("first", std::make_shared<GatedMean>(shape.inputs, 64))),
        second(register_module("second", std::make_shared<GatedMean>(64, shape.outputs))) {}

  at::Tensor layer(int64_t index, const Graph& block, const Rows& input) override {
    if (index == 1) return second->forward(block, input.tensor());
    // Unlike LibTorch's dropout, this gives a node the same mask on whichever rank it is computed.
    return dropout(block, first->forward(block, input.tensor()).relu(), 0.5, is_training());
  }

  std::shared_ptr<GatedMean> first;
  std::shared_ptr<GatedMean> second;
};

int main(int argc, char** argv) {
  return run_job([&](const Group& ranks) {
    require(argc == 3, "usage: custom_layer DATA RUN");
    const TrainOptions options{
        .input = {.data = argv[1]}, .out = argv[2], .fanout = "10,10", .lr = 0.01, .max_steps = 20};
    const auto summary =
        train(ranks, options, [](const StackShape& shape) { return std::make_shared<GatedModel>(shape); });
    if (ranks.rank() == 0) fmt::println("test accuracy {:.4f}", summary["test"]["accuracy"].get<double>());
  });
}
