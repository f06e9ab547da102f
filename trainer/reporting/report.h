#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace shardsage {

// One cell of a confusion matrix.
struct ConfusionCount {
  int64_t true_class = 0;
  int64_t predicted_class = 0;
  int64_t count = 0;
};

struct Report {
  std::string name;
  nlohmann::json config;
  nlohmann::json summary;
  // The records of metrics.jsonl.
  std::vector<nlohmann::json> epochs;
  // Notes on how the input was interpreted.
  std::vector<std::string> notes;
  std::vector<std::string> label_names;
  // The confusion matrix of the test nodes. A pair of classes may be listed more than once.
  std::vector<ConfusionCount> confusions;
  // The test metrics as one object for each of label_names, or null.
  nlohmann::json label_metrics;
};

// The contents of RUN/report.html.
std::string render_report(const Report& report);

}  // namespace shardsage
