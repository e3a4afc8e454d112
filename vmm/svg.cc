#include "svg.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

namespace vmm {

Svg::Svg(double width, double height)
    : markup_(fmt::format("<svg xmlns='http://www.w3.org/2000/svg' width='{:.0f}' height='{:.0f}' "
                          "font-family='sans-serif' font-size='12'>\n"
                          "<rect width='100%' height='100%' fill='white'/>\n",
                          width, height)) {}

void Svg::Text(Point point, const char* anchor, const std::string& text) {
  const std::string escaped = absl::StrReplaceAll(text, {{"&", "&amp;"}, {"<", "&lt;"}});
  markup_ += fmt::format("<text x='{:.0f}' y='{:.0f}' text-anchor='{}'>{}</text>\n", point.x,
                         point.y, anchor, escaped);
}

void Svg::Line(const std::vector<Point>& points, const Stroke& stroke) {
  std::string list;
  for (const Point& point : points) list += fmt::format("{:.0f},{:.0f} ", point.x, point.y);
  const char* dashes = stroke.dashed ? " stroke-dasharray='5 4'" : "";
  markup_ += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='{}'{}/>\n",
                         list, stroke.colour, stroke.width, dashes);
}

}  // namespace vmm
