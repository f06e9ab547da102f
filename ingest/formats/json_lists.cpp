#include <shardsage/ingest/arrays/arrays.h>
#include <shardsage/ingest/arrays/label_array.h>
#include <shardsage/ingest/formats/json_lists.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/limits.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>
#include <shardsage/io/compression.h>
#include <shardsage/io/text.h>

namespace shardsage::ingest {
namespace {

// A SAX handler, which avoids building a DOM of the whole file.
class JsonListHandler : public nlohmann::json::json_sax_t {
 public:
  JsonListHandler(std::string_view name, std::string_view expected, JsonLists& lists)
      : name_(name), expected_(expected), lists_(lists) {}

  bool start_object(size_t /*size*/) override { return depth_++ == 0 || fail_unexpected("an object"); }
  bool end_object() override { return true; }
  bool start_array(size_t /*size*/) override { return depth_++ == 1 || fail_unexpected("a list"); }
  bool end_array() override {
    --depth_;
    return true;
  }

  bool key(std::string& id) override {
    require(lists_.keys.add(id) == lists_.row_count(), "{} has the id {} twice", name_,
            quote_for_message(id));
    lists_.indptr.push_back(lists_.entry_count());
    return true;
  }

  bool number_unsigned(uint64_t value) override { return add_number(static_cast<double>(value)); }
  bool number_integer(int64_t value) override { return add_number(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) override { return add_number(value); }
  bool null() override { return fail_unexpected("null"); }
  bool boolean(bool value) override { return fail_unexpected(value ? "true" : "false"); }
  bool string(std::string& text) override { return fail_unexpected("the string " + quote_for_message(text)); }
  bool binary(binary_t& /*bytes*/) override { return fail_unexpected("bytes"); }

  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& /*error*/) override {
    fail("{} is not valid JSON at byte {}, near {}", name_, position, quote_for_message(token));
  }

 private:
  bool add_number(double value) {
    if (depth_ == 0) return fail_unexpected("a number");
    lists_.has_scalars |= depth_ == 1;
    lists_.indices.push_back(value);
    ++lists_.indptr.back();
    return true;
  }

  bool fail_unexpected(const std::string& found) const {
    fail("{} has {}{}; it must map {}", name_, found,
         lists_.row_count() == 0
             ? ""
             : " for the key " + quote_for_message(lists_.keys.names()[lists_.row_count() - 1]),
         expected_);
  }

  std::string_view name_;
  std::string_view expected_;
  JsonLists& lists_;
  int depth_ = 0;
};

// Returns the lists and their common length.
std::pair<JsonLists, int64_t> read_label_lists(const ByteSource& source) {
  constexpr std::string_view kExpected =
      R"(each id to a class or to an equal number of labels, like {"0": 3} or {"0": [0, 1, 1]})";
  JsonLists lists = read_json_lists(source, kExpected);
  const int64_t length = lists.find_common_length().value_or(0);
  require(length > 0, "{} has no labels, or lists of different lengths; it must map {}", source.name,
          kExpected);
  return {std::move(lists), length};
}

}  // namespace

std::optional<int64_t> JsonLists::find_common_length() const {
  for (int64_t row = 1; row < row_count(); ++row) {
    if (degree(row) != degree(0)) return std::nullopt;
  }
  return row_count() == 0 ? std::nullopt : std::optional(degree(0));
}

JsonLists read_json_lists(const ByteSource& source, std::string_view expected) {
  JsonLists lists{{.indptr = {0}}};
  JsonListHandler handler(source.name, expected, lists);
  nlohmann::json::sax_parse(
      read_all(transcode_to_utf8(open_decompressed(source)), std::numeric_limits<int64_t>::max()), &handler);
  return lists;
}

NodeTable read_json_labels(const ByteSource& source, const InputOptions& options) {
  auto [lists, length] = read_label_lists(source);
  Dataset report;
  NodeTable nodes{.name = source.name};
  if (options.label_column != "none")
    nodes.labels = read_array_labels(
        make_spooled_array(source.name, {lists.row_count(), length}, {&lists.indices}), options, report);
  add_note(report, "nodes: the labels of {} ids in {}", lists.row_count(), source.name);
  nodes.ids = std::move(lists.keys);
  nodes.applicable_options = std::move(report.applicable_options);
  nodes.notes = std::move(report.notes);
  return nodes;
}

NpyArray read_json_label_array(const ByteSource& source, int64_t row_count) {
  const auto [lists, length] = read_label_lists(source);
  require(length == 1 || row_count * length <= compute_max_node_count(lists.entry_count()),
          "{} has labels for {} of the {} nodes, which is too few for rows of {} labels", source.name,
          lists.row_count(), row_count, length);
  std::vector<double> values(row_count * length, kMissingLabel);
  for (InputIndex key = 0; key < lists.row_count(); ++key) {
    const int64_t row = parse_integer(lists.keys.names()[key]).value_or(-1);
    require(row >= 0 && row < row_count, "{} has the id {}, but the graph has {} nodes (ids 0 to {})",
            source.name, quote_for_message(lists.keys.names()[key]), row_count, row_count - 1);
    std::ranges::copy(lists[key], values.begin() + row * length);
  }
  return make_spooled_array(source.name, {row_count, length}, {&values});
}

}  // namespace shardsage::ingest
