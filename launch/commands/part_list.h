// Writes the partition assignment (the part of each node) as a standalone file.
#pragma once

#include <shardsage/base/output_file.h>
#include <shardsage/store/store.h>

namespace shardsage {

// Writes an int32 array ordered by input index if `path` ends in .npy, and otherwise a table with the user's
// node ids.
void write_part_list(const Store& store, const Path& path, IfExists if_exists);

// Throws if `path` exists, unless `if_exists` is IfExists::replace and the file is a part list in CSV or
// .npy.
void check_part_list_path(const Path& path, IfExists if_exists, const std::vector<Path>& inputs);

}  // namespace shardsage
