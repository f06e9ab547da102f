#include <shardsage/base/checksum.h>
#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/row_order.h>

#include <numeric>

namespace shardsage::ingest {
namespace {

constexpr std::string_view kTrailerPrefix = "shardsage rows: ";
constexpr int64_t kTrailerBytes = kTrailerPrefix.size() + 16;

}  // namespace

std::string make_row_order_trailer(const NodeNames& names, std::span<const InputIndex> input_indices) {
  std::vector<uint64_t> hashes;
  hashes.reserve(input_indices.size());
  for (const InputIndex node : input_indices)
    hashes.push_back(names.empty() ? compute_checksum(fmt::format_int(node)) : compute_checksum(names[node]));
  return fmt::format("{}{:016x}", kTrailerPrefix, compute_checksum(hashes));
}

std::string make_row_order_trailer(const NodeNames& names, int64_t row_count) {
  std::vector<InputIndex> input_indices(row_count);
  std::iota(input_indices.begin(), input_indices.end(), 0);
  return make_row_order_trailer(names, input_indices);
}

std::string read_row_order_trailer(const ByteSource& source) {
  if (!source.read_at || source.size < kTrailerBytes) return "";
  std::string trailer(kTrailerBytes, ' ');
  source.read_at(source.size - kTrailerBytes, std::as_writable_bytes(std::span(trailer)));
  return trailer.starts_with(kTrailerPrefix) ? trailer : "";
}

void check_row_order(const FeatureMatrix& matrix, const NodeNames& names) {
  require(matrix.row_order_trailer.empty() ||
              matrix.row_order_trailer == make_row_order_trailer(names, matrix.row_count),
          "the rows of {} were written for other nodes, or in another order, than those of this input: write "
          "the embeddings as .parquet or .csv, which have ids, and pass that file as {}",
          matrix.name, "features"_option);
}

}  // namespace shardsage::ingest
