// A table that is stored as several files, as Spark, Dask and Hive write it.
#pragma once

#include <shardsage/ingest/tables/open_table.h>

namespace shardsage::ingest {

struct PartFile {
  std::string path;
  // The path below the table's directory. Its components of the form key=value become columns.
  std::string relative_path;
  std::function<ByteSource()> open;
};

// Whether `relative_path` is data, unlike _SUCCESS or .part-0.crc.
bool is_part_file(const Path& relative_path);

// Lists the files of a directory or a glob in natural order of name. Any other path is its own single part.
std::vector<PartFile> list_part_files(const Path& path);

// Opens the concatenation of `parts`, which must have the same columns.
Table open_parts(const std::string& name, std::vector<PartFile> parts, const TableOptions& options);

}  // namespace shardsage::ingest
