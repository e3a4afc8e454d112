#include "chart.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/core.h>

namespace vmm {
namespace {

constexpr double kLeft = 90;
constexpr double kRight = 590;
constexpr double kTop = 50;
constexpr double kBottom = 390;
constexpr std::array kColours = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"};

std::string Text(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format("<text x='{:.0f}' y='{:.0f}' text-anchor='{}'>{}</text>\n", x, y, anchor,
                     text);
}

std::string Line(const std::string& points, const char* colour, int width, bool dashed = false) {
  return fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='{}'{}/>\n",
                     points, colour, width, dashed ? " stroke-dasharray='5 4'" : "");
}

std::string Coordinates(double x, double y) { return fmt::format("{:.0f},{:.0f} ", x, y); }

// The y axis, measured in grid lines.
struct Axis {
  explicit Axis(const Chart& chart) : logarithmic(chart.scale == Scale::kLogarithmic) {
    if (!logarithmic) return;
    low = 99;
    high = -99;
    for (const Series& series : chart.series) {
      low = std::min(low, static_cast<int>(std::floor(LineOf(std::ranges::min(series.values)))));
      high = std::max(high, static_cast<int>(LineOf(std::ranges::max(series.values)) + 1));
    }
  }

  double LineOf(double value) const { return logarithmic ? std::log10(value) : value / 20; }
  std::string Label(int line) const {
    return logarithmic ? fmt::format("{:.{}f}", std::pow(10, line), std::max(-line, 0))
                       : fmt::format("{}%", line * 20);
  }

  bool logarithmic;
  int low = 0;
  int high = 5;
};

}  // namespace

std::string DrawSvg(const Chart& chart) {
  const Axis axis(chart);
  const auto y_of = [&](double line) {
    return std::lerp(kBottom, kTop, (line - axis.low) / (axis.high - axis.low));
  };
  const auto x_of = [&](size_t i) {
    const std::vector<double>& at = chart.positions;
    return std::lerp(kLeft, kRight, (at[i] - at.front()) / (at.back() - at.front()));
  };

  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' width='800' height='425' font-family='sans-serif' "
      "font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n" +
      Text(kLeft, 25, "start", chart.title);
  for (int line = axis.low; line <= axis.high; ++line) {
    svg += Line(Coordinates(kLeft, y_of(line)) + Coordinates(kRight, y_of(line)), "#dddddd", 1);
    svg += Text(kLeft - 8, y_of(line) + 4, "end", axis.Label(line));
  }
  for (size_t i = 0; i < chart.labels.size(); ++i)
    svg += Text(x_of(i), kBottom + 20, "middle", chart.labels[i]);
  double legend = kTop;
  for (const Series& series : chart.series) {
    std::string points;
    for (size_t i = 0; i < series.values.size(); ++i)
      points += Coordinates(x_of(i), y_of(axis.LineOf(series.values[i])));
    const char* colour = kColours.at(series.colour);
    svg += Line(points, colour, 2, series.dashed);
    svg += Line(Coordinates(kRight + 20, legend) + Coordinates(kRight + 45, legend), colour, 2,
                series.dashed);
    svg += Text(kRight + 52, legend + 4, "start", series.name);
    legend += 22;
  }
  return svg + "</svg>\n";
}

}  // namespace vmm
