#include <shardsage/base/error.h>
#include <shardsage/ingest/arrays/label_array.h>
#include <shardsage/ingest/labels/labels.h>
#include <shardsage/ingest/notes.h>
#include <shardsage/io/cells.h>

#include <algorithm>

namespace shardsage::ingest {
namespace {

// A negative integer may be a label or may mark an unlabeled node, so a note says which reading was chosen.
void add_negative_label_note(const std::string& origin, std::span<const double> values, const Labels& labels,
                             Dataset& dataset) {
  const auto negative = std::ranges::find_if(values, [](double value) { return value < 0; });
  if (negative == values.end() || labels.kind == LabelKind::none) return;
  const int64_t count = std::ranges::count(values, *negative);
  if (!has_label(labels, negative - values.begin())) {
    add_note(dataset, "check the labels: {} in {} marks {} nodes as unlabeled; if it is a class, specify {}",
             *negative, origin, count, "no-label"_option.with_value("none"));
  } else if (labels.kind != LabelKind::numbers ||
             std::ranges::none_of(values, [](double value) { return value < 0 && value != -1; })) {
    add_note(dataset,
             "check the labels: {} in {} is the label of {} nodes; if it marks unlabeled nodes, specify {}",
             *negative, origin, count, "no-label"_option.with_value(fmt::format("{}", *negative)));
  }
}

void require_several_classes(const std::string& origin, const Labels& labels) {
  const auto first = std::ranges::find_if(labels.classes, [](int32_t label) { return label >= 0; });
  if (first == labels.classes.end()) return;
  require(
      std::any_of(first, labels.classes.end(), [&](int32_t label) { return label >= 0 && label != *first; }),
      "{} has only one class, {}; label the nodes of the other classes too, specify {} if a negative value "
      "is a class, or specify {}",
      origin, quote_for_message(labels.names[*first]), "no-label"_option.with_value("none"),
      "label-column"_option.with_value("none"));
}

}  // namespace

Labels read_array_labels(const NpyArray& array, const InputOptions& options, Dataset& dataset) {
  if (options.label_kind == LabelKind::none) return {};
  dataset.applicable_options.insert("no-label");
  const LabelOptions label_options{array.name(), options.label_kind, options.no_label};
  Labels labels;
  if (array.is_text()) {
    require(array.column_count() == 1, "{} has shape {}; class names must be a 1-D array", array.name(),
            array.format_shape());
    labels = parse_text_labels(array.read_strings(), label_options);
  } else {
    for (const std::string& marker : options.no_label) {
      require(marker == "none" || parse_number(marker), "{} has no effect: {} holds numbers",
              "no-label"_option.with_value(marker), array.name());
    }
    const std::vector<double> values = array.read_values<double>();
    labels = parse_numeric_labels(values, array.column_count(), label_options);
    if (array.column_count() == 1 && options.no_label.empty())
      add_negative_label_note(array.name(), values, labels, dataset);
  }
  require_several_classes(array.name(), labels);
  return labels;
}

}  // namespace shardsage::ingest
