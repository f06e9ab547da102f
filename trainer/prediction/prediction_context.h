#pragma once

#include <shardsage/base/output_file.h>
#include <shardsage/sampler/shared_store.h>
#include <shardsage/trainer/inference/model_runner.h>
#include <shardsage/trainer/predict.h>
#include <shardsage/trainer/run/model_metadata.h>
#include <shardsage/trainer/run/named_tensors.h>

namespace shardsage {

// A loaded model and graph, from which predict() writes one kind of output.
struct PredictionContext {
  const Group& group;
  const PredictOptions& options;
  const ModelMetadata& metadata;
  const SharedStore& store;
  const Share& share;
  ModelRunner& runner;
  // The saved tensors that are not the model's: those of Task::parameters().
  const NamedTensors& task_weights;
  // On rank 0.
  const NodeNames& names;
  IfExists if_exists;
  // PredictOptions::at or its default. kNoTime unless TrainOptions::is_temporal.
  Time time = kNoTime;
};

}  // namespace shardsage
