#include <fmt/format.h>
#include <shardsage/trainer/reporting/charts.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

namespace shardsage::html {
namespace {

constexpr std::array kColors{"#1f6fb2", "#d9730d"};

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 62em; margin: 2em auto; padding: 0 1em; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ddd; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .15em .8em; text-align: right; max-width: 36em; overflow-wrap: anywhere; unicode-bidi: isolate; }
th:first-child, td:first-child { text-align: left; }
tr:nth-child(even) { background: #f5f5f5; }
svg { width: 29em; max-width: 100%; font-size: 12px; }
.wide { overflow-x: auto; }
.heat td, .heat th { padding: .1em .35em; font-size: 12px; text-align: center; overflow-wrap: normal; }
.heat tr { background: none; }
.heat tr:first-child th { writing-mode: vertical-rl; }
.bar { background: #1f6fb2; height: 1em; }
)";

// Maps values to pixel coordinates. The range is extended so that its ticks are round numbers.
struct Axis {
  Axis(double min_value, double max_value, double begin, double end) : begin_pixel(begin), end_pixel(end) {
    const double span = max_value > min_value ? max_value - min_value : std::max(1.0, std::abs(max_value));
    step = std::pow(10, std::floor(std::log10(span / 4)));
    step *= span / step > 20 ? 5 : span / step > 8 ? 2 : 1;
    first_tick = std::floor(min_value / step) * step;
    step_count = std::max(1, static_cast<int>(std::ceil((max_value - first_tick) / step)));
  }

  double get_tick(int i) const { return first_tick + i * step; }
  double operator()(double value) const {
    return begin_pixel + (end_pixel - begin_pixel) * (value - first_tick) / (step_count * step);
  }

  double begin_pixel;
  double end_pixel;
  double step;
  double first_tick;
  int step_count;
};

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += std::string_view("&<>\"'").find(c) != std::string_view::npos
                   ? fmt::format("&#{};", static_cast<int>(c))
                   : std::string(1, c);
  }
  return escaped;
}

std::string render_table(const std::vector<std::vector<std::string>>& rows) {
  std::string out = "<table>\n";
  for (const auto& row : rows) {
    out += "<tr>";
    for (const std::string& cell : row)
      out += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", escape(cell));
    out += "</tr>\n";
  }
  return out + "</table>\n";
}

std::string render_line_chart(const std::string& title, const std::vector<Curve>& curves) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : curve.points) {
      xs.push_back(x);
      ys.push_back(y);
    }
  }
  if (xs.empty()) return "";
  const Axis x(0, std::max(4.0, std::ranges::max(xs)), 56, 424);
  const Axis y(std::ranges::min(ys), std::ranges::max(ys), 226, 34);
  std::string out =
      fmt::format(R"(<svg viewBox="0 0 440 270" role="img"><text x="56" y="18" font-weight="bold">{}</text>)",
                  escape(title));
  for (int i = 0; i <= y.step_count; ++i) {
    out += fmt::format(
        R"(<path d="M56 {0:.1f}H424" stroke="#e3e3e3"/><text x="50" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
        y(y.get_tick(i)), y.get_tick(i));
  }
  for (int i = 0; i <= x.step_count; ++i)
    out += fmt::format(R"(<text x="{:.1f}" y="243" text-anchor="middle">{:g}</text>)", x(x.get_tick(i)),
                       x.get_tick(i));
  out += R"(<text x="240" y="262" text-anchor="middle">epoch</text>)";
  for (size_t i = 0; i < curves.size(); ++i) {
    if (curves[i].points.empty()) continue;
    std::string points;
    for (const auto& [epoch, value] : curves[i].points)
      points += fmt::format("{:.1f},{:.1f} ", x(epoch), y(value));
    // A single point is rendered as a zero-length line, which the round line caps turn into a dot.
    const bool is_single_point = curves[i].points.size() == 1;
    out += fmt::format(
        R"(<polyline points="{0}" fill="none" stroke="{1}" stroke-width="{2}" stroke-linecap="round"/><text x="{3}" y="18" fill="{1}">{4}</text>)",
        is_single_point ? points + points : points, kColors.at(i), is_single_point ? 7 : 2, 320 + 55 * i,
        escape(curves[i].name));
  }
  return out + "</svg>\n";
}

std::string render_time_bars(const std::vector<std::pair<std::string, double>>& seconds) {
  double total = 1e-12;
  for (const auto& [name, value] : seconds) total += value;
  const double max_seconds =
      std::ranges::max(seconds, {}, &std::pair<std::string, double>::second).second + 1e-12;
  std::string out = "<table>\n";
  for (const auto& [name, value] : seconds) {
    out += fmt::format(
        R"(<tr><td>{}</td><td>{:.2f} s</td><td>{:.0f}%</td><td><div class="bar" style="width:{:.1f}em"></div></td></tr>)",
        escape(name), value, 100 * value / total, 24 * value / max_seconds);
  }
  return out + "</table>\n";
}

std::string render_heat_map(const std::vector<std::string>& names,
                            const std::vector<std::vector<int64_t>>& counts) {
  std::string out = R"(<div class="wide"><table class="heat"><tr><td></td>)";
  for (const std::string& name : names) out += fmt::format("<th>{}</th>", escape(name));
  for (size_t row = 0; row < names.size(); ++row) {
    out += fmt::format("</tr>\n<tr><th>{}</th>", escape(names[row]));
    const double total = std::max<int64_t>(1, std::reduce(counts[row].begin(), counts[row].end()));
    for (const int64_t count : counts[row]) {
      out += fmt::format(R"html(<td style="background:rgba(31,111,178,{:.2f})">{}</td>)html",
                         0.65 * std::sqrt(count / total), count > 0 ? std::to_string(count) : "");
    }
  }
  return out + "</tr></table></div>\n";
}

std::string render_page(const std::string& title, const std::string& body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}</body></html>
)",
                     escape(title), kStyle, body);
}

}  // namespace shardsage::html
