// Reads a table of edges, with ids that are local to the table.
#pragma once

#include <shardsage/ingest/tables/attributes.h>
#include <shardsage/ingest/tables/table_features.h>

namespace shardsage::ingest {

// The bits of EdgeTable::sides.
inline constexpr uint8_t kSourceSide = 1;
inline constexpr uint8_t kDestinationSide = 2;

class EdgeTable {
 public:
  // Opens the file. `entry` and `context` must outlive this object.
  EdgeTable(EdgeSchema& entry, const ReadContext& context);
  EdgeTable(const EdgeTable&) = delete;
  EdgeTable& operator=(const EdgeTable&) = delete;

  // Reads all but the features.
  void read();
  // `is_included` is FitInput::is_included.
  Features read_features(std::span<const uint8_t> is_included);

  // Whether the edges have times, labels or features, which makes parallel ones distinct.
  bool has_event_columns() const {
    return columns_.time || !columns_.labels.empty() || (features_ && !features_->columns().empty());
  }

  EdgeSchema& entry;
  // Absent for Matrix Market and METIS files.
  std::optional<Table> table;
  std::array<int, 2> endpoints{};
  // Whether the user named an endpoint column.
  bool has_requested_endpoints = false;

  // The ids of both endpoints in order of first occurrence, and the sides on which each occurs.
  IdTable ids;
  std::vector<uint8_t> sides;
  // See NodeTable::has_string_ids.
  std::array<bool, 2> has_string_ids{};
  // The endpoints are indices into `ids`.
  EdgeList edges;
  Attributes attributes;
  // The values of the type column in order of first occurrence, and the index of each edge's value.
  IdTable type_names;
  std::vector<InputIndex> type_indices;
  // The table's part of Dataset::encoding, and of that of a trained model.
  nlohmann::json encoding = nlohmann::json::object();
  nlohmann::json saved;

 private:
  void open_table();
  void choose_columns();
  void reject_unnamed_labels() const;
  void read_rows();
  bool has_size_line() const;
  void record_columns();
  std::vector<int> list_role_columns() const;

  const ReadContext& context_;
  // As the user gave it, before detection.
  EdgeSchema requested_;
  std::optional<int> weight_column_;
  std::optional<int> type_column_;
  AttributeColumns columns_;
  std::optional<TableFeatures> features_;
};

// Maps the sources and the destinations through their own vector. An empty vector is the identity.
EdgeList remap_endpoints(EdgeList edges, std::array<std::vector<InputIndex>, 2> mappings);

}  // namespace shardsage::ingest
