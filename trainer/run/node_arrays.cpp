#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/row_order.h>
#include <shardsage/io/npy_header.h>
#include <shardsage/sampler/distributed/all_to_all_plan.h>
#include <shardsage/tensor/gather.h>
#include <shardsage/tensor/primitives.h>
#include <shardsage/tensor/segments.h>
#include <shardsage/trainer/run/node_arrays.h>

namespace shardsage {
namespace {

std::string make_array_header(const NodeSelection& selection, int64_t dimension) {
  return make_npy_header("<f4", {selection.size(), dimension});
}

}  // namespace

at::Tensor list_nodes_of_types(const Manifest& manifest, const std::vector<int32_t>& node_types) {
  std::vector<InputIndex> input_indices;
  for (const int32_t type : node_types) {
    const NodeTypeInfo& info = manifest.node_types[type];
    for (int64_t i = 0; i < info.node_count; ++i) input_indices.emplace_back(info.first_input_index + i);
  }
  return to_tensor(input_indices);
}

std::string make_row_order_trailer(const Manifest& manifest, const NodeNames& names,
                                   const std::vector<int32_t>& node_types, const at::Tensor& input_indices) {
  if (!input_indices.defined() && names.empty() && node_types.size() == 1) return "";
  at::Tensor rows = input_indices.defined() ? input_indices : list_nodes_of_types(manifest, node_types);
  // Without names, an id is the index within the node type.
  if (names.empty()) rows = rows.sub(manifest.node_types[node_types.front()].first_input_index);
  return ingest::make_row_order_trailer(names, as_span<const InputIndex>(rows));
}

std::string write_node_arrays(const NodeArrayOutput& output, const NodeSelection& selection,
                              const std::vector<at::Tensor>& tables) {
  if (selection.group().rank() > 0) {
    for (const at::Tensor& table : tables) selection.stream_to_rank_zero(table, {});
    return "";
  }
  OutputFile file(output.path, output.if_exists);
  StreamingChecksum digest;
  for (const at::Tensor& table : tables) {
    file.append(make_array_header(selection, table.size(1)));
    selection.stream_to_rank_zero(table, [&](const at::Tensor& /*input_indices*/, const at::Tensor& values) {
      const auto bytes = std::as_bytes(as_span<const float>(values));
      digest.update(bytes);
      file.append(bytes);
    });
  }
  file.append(output.trailer);
  file.commit();
  return digest.compute_digest();
}

void read_node_arrays(const Path& path, const std::string& expected_checksum, const NodeSelection& selection,
                      const std::vector<at::Tensor>& tables) {
  if (selection.group().rank() > 0) {
    for (const at::Tensor& table : tables) selection.fill_from_rank_zero(table, {});
    return;
  }
  const File file = File::open(path);
  StreamingChecksum digest;
  int64_t offset = 0;
  const auto read_next = [&](std::span<std::byte> bytes) {
    file.read(offset, bytes);
    offset += std::ssize(bytes);
    return bytes;
  };
  for (const at::Tensor& table : tables) {
    const std::string expected = make_array_header(selection, table.size(1));
    std::string header(expected.size(), ' ');
    read_next(std::as_writable_bytes(std::span(header)));
    require(header == expected, "{} is corrupt, or belongs to another run: expected {} x {} float32 values",
            path.string(), selection.size(), table.size(1));
    selection.fill_from_rank_zero(table, [&](const at::Tensor& values) {
      digest.update(read_next(std::as_writable_bytes(as_span<float>(values))));
    });
  }
  require(expected_checksum.empty() || digest.compute_digest() == expected_checksum,
          "{} is corrupt, or belongs to another run or step: its checksum is {}, and {} is expected",
          path.string(), digest.compute_digest(), expected_checksum);
}

ScatteredArrayWriter::ScatteredArrayWriter(const NodeArrayOutput& output, const NodeSelection& selection,
                                           int64_t dimension)
    : selection_(selection),
      file_rows_(selection.group_output_rows()),
      header_(make_array_header(selection, dimension)) {
  if (selection.group().rank() > 0) return;
  output_.emplace(output.path, output.if_exists).append(header_);
  output_->get_file().write(std::ssize(header_) + selection.size() * dimension * sizeof(float),
                            std::as_bytes(std::span(output.trailer)));
}

void ScatteredArrayWriter::write_rows(int64_t begin, const at::Tensor& values) const {
  const Ragged file_rows =
      gather_rows(Ragged{file_rows_.indptr, {file_rows_.indices}}, make_range(begin, values.size(0)));
  const int64_t file_row_count = file_rows.values[0].numel();
  const AllToAllPlan to_rank_zero(selection_.group(), allocate_pooled({file_row_count}, at::kInt).zero_());
  const at::Tensor received_file_rows = to_rank_zero.send(file_rows.values[0]);
  const at::Tensor rows =
      to_rank_zero.send(gather_rows(values.cpu(), expand_indptr(file_rows.indptr, file_row_count)));
  const int64_t row_bytes = values.size(1) * sizeof(float);
  for (int64_t i = 0; const Row file_row : as_span<const Row>(received_file_rows)) {
    output_->get_file().write(std::ssize(header_) + file_row * row_bytes,
                              std::as_bytes(as_span<const float>(rows)).subspan(i++ * row_bytes, row_bytes));
  }
}

void ScatteredArrayWriter::commit() {
  if (output_) output_->commit();
}

}  // namespace shardsage
