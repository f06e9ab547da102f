#include <shardsage/trainer/tasks/tasks.h>

namespace shardsage {

ExampleInfo get_label_info(const TrainOptions& options, const Manifest& manifest) {
  if (options.has_edge_labels) return manifest.edge_examples;
  if (manifest.targets.count_all() > 0) return manifest.targets;
  return {manifest.label_kind,
          manifest.label_names,
          {0, manifest.train_node_count, manifest.valid_node_count, manifest.test_node_count}};
}

std::unique_ptr<Task> make_task(const TaskInputs& inputs) {
  if (inputs.options.is_link_task()) return make_link_task(inputs);
  if (inputs.options.has_edge_labels) return make_edge_label_task(inputs);
  return make_node_task(inputs);
}

}  // namespace shardsage
