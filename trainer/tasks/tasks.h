// The task factories that make_task() dispatches to. All are collective.
#pragma once

#include <shardsage/trainer/tasks/task.h>

namespace shardsage {

std::unique_ptr<Task> make_node_task(const TaskInputs& inputs);
std::unique_ptr<Task> make_link_task(const TaskInputs& inputs);
std::unique_ptr<Task> make_edge_label_task(const TaskInputs& inputs);

}  // namespace shardsage
