#include <shardsage/base/error.h>
#include <shardsage/io/npy_header.h>
#include <shardsage/io/table_writer.h>
#include <shardsage/launch/commands/part_list.h>
#include <shardsage/partition/weighted_graph.h>

#include <algorithm>
#include <array>

namespace shardsage {
namespace {

constexpr int64_t kRowsPerBatch = 1 << 18;
constexpr std::array<std::string_view, 2> kCsvHeaders = {"id,part\n", "type,id,part\n"};

std::string make_part_list_header(int64_t node_count) { return make_npy_header("<i4", {node_count}); }

bool is_part_list_file(const Path& path) {
  const File file = File::open(path);
  const int64_t node_count =
      (file.size() - std::ssize(make_part_list_header(0))) / static_cast<int64_t>(sizeof(Part));
  const auto starts_with = [&](std::string_view header) {
    std::string prefix(std::min(file.size(), std::ssize(header)), '\0');
    file.read(0, std::as_writable_bytes(std::span(prefix)));
    return prefix == header;
  };
  return path.extension() == ".npy" ? starts_with(make_part_list_header(node_count))
                                    : std::ranges::any_of(kCsvHeaders, starts_with);
}

std::vector<Part> list_parts_by_input_index(const Store& store) {
  const std::vector<int64_t>& part_starts = store.manifest().part_starts;
  const auto input_indices = store.read_all<InputIndex>(arrays::kInputIndices);
  std::vector<Part> parts(input_indices.size());
  for (Part part = 0; part < store.manifest().part_count(); ++part) {
    for (int64_t id = part_starts[part]; id < part_starts[part + 1]; ++id) parts[input_indices[id]] = part;
  }
  return parts;
}

ColumnValues make_id_column(const Manifest& manifest, const NodeNames& names, ColumnType column_type,
                            InputIndex begin, InputIndex end) {
  std::vector<std::string> ids;
  for (InputIndex node = begin; node < end; ++node) ids.push_back(format_original_id(manifest, names, node));
  if (column_type == ColumnType::text) return ids;
  std::vector<int64_t> integers(ids.size());
  std::ranges::transform(ids, integers.begin(), [](const std::string& id) { return std::stoll(id); });
  return integers;
}

}  // namespace

void write_part_list(const Store& store, const Path& path, IfExists if_exists) {
  const std::vector<Part> parts = list_parts_by_input_index(store);
  if (path.extension() == ".npy") {
    OutputFile output(path, if_exists);
    output.append(make_part_list_header(std::ssize(parts)));
    output.append(std::as_bytes(std::span(parts)));
    return output.commit();
  }
  const NodeNames names = store.read_names();
  const Manifest& manifest = store.manifest();
  const ColumnType id_type = std::ranges::all_of(manifest.node_types, &NodeTypeInfo::has_integer_ids)
                                 ? ColumnType::integer
                                 : ColumnType::text;
  std::vector<ColumnSpec> specs = {{"id", id_type}, {"part", ColumnType::integer}};
  if (manifest.is_typed()) specs.insert(specs.begin(), {"type", ColumnType::text});
  TableWriter table(path, specs, if_exists);
  for (const NodeTypeInfo& type : manifest.node_types) {
    const int64_t type_end = type.first_input_index + type.node_count;
    for (int64_t begin = type.first_input_index; begin < type_end; begin += kRowsPerBatch) {
      const int64_t end = std::min(begin + kRowsPerBatch, type_end);
      std::vector<ColumnValues> columns;
      if (manifest.is_typed()) columns.emplace_back(std::vector<std::string>(end - begin, type.name));
      columns.push_back(make_id_column(manifest, names, id_type, begin, end));
      columns.emplace_back(std::vector<int64_t>(parts.begin() + begin, parts.begin() + end));
      table.append(columns);
    }
  }
  table.finish();
}

void check_part_list_path(const Path& path, IfExists if_exists, const std::vector<Path>& inputs) {
  check_output_path(path, if_exists, inputs);
  // --overwrite may be intended only for the store.
  require(!exists(path) || is_part_list_file(path),
          "{} already exists and is not a list of parts in CSV or .npy: choose another path", path.string());
}

}  // namespace shardsage
