#pragma once

#include <shardsage/comm/job.h>
#include <shardsage/trainer/model_factory.h>
#include <shardsage/trainer/options.h>

namespace shardsage {

// Implements `shardsage train`, for the built-in model or the one that `factory` creates. Collective; rank
// 0's options apply, and only rank 0 needs access to the data and the run directory. Returns the contents of
// summary.json.
nlohmann::json train(const Group& group, const TrainOptions& options, const ModelFactory& factory = {});

}  // namespace shardsage
