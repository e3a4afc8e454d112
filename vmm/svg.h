// Draws a picture as SVG, for every chart of `vmm` and of the benchmarks.
#pragma once

#include <string>
#include <vector>

namespace vmm {

class Svg {
 public:
  struct Point {
    double x;
    double y;
  };
  struct Stroke {
    const char* colour;
    int width = 1;
    bool dashed = false;
  };

  // It has a white background.
  Svg(double width, double height);

  // `anchor` says which part of the text is at `point`: "start", "middle" or "end".
  void Text(Point point, const char* anchor, const std::string& text);
  void Line(const std::vector<Point>& points, const Stroke& stroke);

  std::string Finish() const { return markup_ + "</svg>\n"; }

 private:
  std::string markup_;
};

}  // namespace vmm
