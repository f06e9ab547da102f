#include <fmt/format.h>
#include <shardsage/trainer/reporting/charts.h>
#include <shardsage/trainer/reporting/report.h>

#include <map>

namespace shardsage {
namespace {

using nlohmann::json;
using TableRows = std::vector<std::vector<std::string>>;

constexpr size_t kMaxHeatMapClasses = 64;
constexpr size_t kMaxPairsListed = 50;

json get_json_value(const json& object, const std::string& path) {
  return object.value(json::json_pointer(path), json());
}

std::string format_metric(const json& metric) {
  return metric.is_number() ? fmt::format("{:.4f}", metric.get<double>()) : "–";
}

std::string format_ratio(int64_t numerator, int64_t denominator) {
  return format_metric(denominator > 0 ? json(1.0 * numerator / denominator) : json());
}

std::string render_summary(const json& summary) {
  const std::string out =
      fmt::format("<p>The saved model is from step {} of {}. Ranks: {}, with {} thread(s) each.</p>\n",
                  summary["model_step"].dump(), summary["steps"].dump(), summary["ranks"].dump(),
                  summary["threads"].dump());
  const json names = summary.value("test", summary.value("valid", json::object()));
  TableRows rows{{"Metric", "Validation", "Test"}};
  for (const auto& [name, unused] : names.items())
    rows.push_back({name, format_metric(get_json_value(summary, "/valid/" + name)),
                    format_metric(get_json_value(summary, "/test/" + name))});
  return names.empty() ? out : out + html::render_table(rows);
}

std::string render_learning_curves(const Report& report) {
  const auto make_curve = [&](const std::string& split, const std::string& metric) {
    html::Curve curve{split};
    for (const json& record : report.epochs) {
      if (const json value = get_json_value(record, fmt::format("/{}/{}", split, metric)); value.is_number())
        curve.points.emplace_back(record["epoch"], value);
    }
    return curve;
  };
  const std::string metric = report.summary["metric"];
  return "<h2>Learning curves</h2>\n" +
         html::render_line_chart("loss", {make_curve("train", "loss"), make_curve("valid", "loss")}) +
         html::render_line_chart(metric, {make_curve("train", metric), make_curve("valid", metric)});
}

std::string render_confusions(const std::vector<std::string>& names,
                              const std::map<std::pair<int64_t, int64_t>, int64_t>& counts) {
  if (names.size() <= kMaxHeatMapClasses) {
    std::vector matrix(names.size(), std::vector<int64_t>(names.size()));
    for (const auto& [pair, count] : counts) matrix[pair.first][pair.second] = count;
    return "<p>Rows are true classes, and columns are predicted classes.</p>\n" +
           html::render_heat_map(names, matrix);
  }
  std::multimap<int64_t, std::pair<int64_t, int64_t>, std::greater<>> pairs_by_count;
  for (const auto& [pair, count] : counts) {
    if (pair.first != pair.second) pairs_by_count.emplace(count, pair);
  }
  TableRows rows{{"True class", "Predicted", "Examples"}};
  for (const auto& [count, pair] : pairs_by_count) {
    if (rows.size() <= kMaxPairsListed)
      rows.push_back({names[pair.first], names[pair.second], std::to_string(count)});
  }
  return "<p>The most frequent misclassifications.</p>\n" + html::render_table(rows);
}

std::string render_class_metrics(const Report& report) {
  if (report.confusions.empty()) return "";
  const std::vector<std::string>& names = report.label_names;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  std::vector<int64_t> true_counts(names.size());
  std::vector<int64_t> predicted_counts(names.size());
  for (const auto& [true_class, predicted_class, count] : report.confusions) {
    counts[{true_class, predicted_class}] += count;
    true_counts[true_class] += count;
    predicted_counts[predicted_class] += count;
  }
  TableRows rows{{"Class", "Examples", "Precision", "Recall", "F1"}};
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    const int64_t correct_count = counts[{i, i}];
    rows.push_back({names[i], std::to_string(true_counts[i]),
                    format_ratio(correct_count, predicted_counts[i]),
                    format_ratio(correct_count, true_counts[i]),
                    format_ratio(2 * correct_count, true_counts[i] + predicted_counts[i])});
  }
  return "<h2>Test metrics by class</h2>\n" + html::render_table(rows) + "<h2>Confusion matrix</h2>\n" +
         render_confusions(names, counts);
}

std::string render_label_metrics(const Report& report) {
  if (report.label_metrics.empty()) return "";
  TableRows rows{{"Label"}};
  for (const auto& [name, unused] : report.label_metrics[0].items()) rows[0].push_back(name);
  for (size_t i = 0; i < report.label_metrics.size(); ++i) {
    std::vector<std::string>& row = rows.emplace_back(1, report.label_names[i]);
    for (const json& metric : report.label_metrics[i])
      row.push_back(metric.is_number_integer() ? metric.dump() : format_metric(metric));
  }
  return "<h2>Test metrics by label</h2>\n" + html::render_table(rows);
}

std::string render_timings(const std::vector<json>& epochs) {
  if (epochs.empty()) return "";
  std::vector<std::pair<std::string, double>> phases{
      {"sampling", 0}, {"waiting", 0}, {"compute", 0}, {"all_reduce", 0}, {"evaluation", 0}};
  std::vector<std::pair<std::string, double>> ranks(epochs.back()["busy_seconds_by_rank"].size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) ranks[rank].first = fmt::format("rank {}", rank);
  for (const json& record : epochs) {
    for (auto& [name, seconds] : phases) seconds += record["seconds"].value(name, 0.0);
    // Epochs from before a resume may have had a different rank count, and are then skipped.
    const json& busy = record["busy_seconds_by_rank"];
    for (size_t rank = 0; busy.size() == ranks.size() && rank < ranks.size(); ++rank)
      ranks[rank].second += busy[rank].get<double>();
  }
  return "<h2>Time by phase</h2>\n<p>The mean over the ranks. With prefetch, sampling overlaps the other "
         "phases.</p>\n" +
         html::render_time_bars(phases) +
         "<h2>Load balance across ranks</h2>\n<p>Time spent sampling and computing.</p>\n" +
         html::render_time_bars(ranks);
}

std::string render_configuration(const Report& report) {
  std::string out = "<h2>Input</h2>\n<ul>";
  for (const std::string& note : report.notes) out += fmt::format("<li>{}</li>\n", html::escape(note));
  TableRows rows{{"Option", "Value"}};
  for (const auto& [name, value] : report.config.items()) {
    if (!value.empty() && value != json(""))
      rows.push_back({name, value.is_string() ? value.get<std::string>() : value.dump()});
  }
  return out + "</ul>\n<h2>Options</h2>\n" + html::render_table(rows);
}

}  // namespace

std::string render_report(const Report& report) {
  return html::render_page("shardsage run " + report.name,
                           render_summary(report.summary) + render_learning_curves(report) +
                               render_class_metrics(report) + render_label_metrics(report) +
                               render_timings(report.epochs) + render_configuration(report));
}

}  // namespace shardsage
