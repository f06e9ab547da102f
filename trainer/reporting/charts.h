// Elements of a self-contained HTML page, with no scripts or external files. All text arguments are escaped.
#pragma once

#include <string>
#include <vector>

namespace shardsage::html {

std::string escape(std::string_view text);

// The first row is the header.
std::string render_table(const std::vector<std::vector<std::string>>& rows);

struct Curve {
  std::string name;
  std::vector<std::pair<double, double>> points;
};
// Empty if no curve has a point.
std::string render_line_chart(const std::string& title, const std::vector<Curve>& curves);

// A bar for each name, with its seconds and its percentage of the total.
std::string render_time_bars(const std::vector<std::pair<std::string, double>>& seconds);

// Renders counts[row][column], with each cell shaded by its fraction of the row's sum.
std::string render_heat_map(const std::vector<std::string>& names,
                            const std::vector<std::vector<int64_t>>& counts);

std::string render_page(const std::string& title, const std::string& body);

}  // namespace shardsage::html
