// Shows how far long work has got, if standard error is a terminal.
#pragma once

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "kvmcore/base/units.h"

namespace vmm {

// A `kvmcore::Progress`. The line is wiped when the work is done, and on destruction.
class ProgressLine {
 public:
  explicit ProgressLine(std::string verb) : verb_(std::move(verb)) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { (*this)(0, 0); }

  static bool visible() { return isatty(STDERR_FILENO) != 0; }

  void operator()(uint64_t done, uint64_t total) {
    Show(done >= total ? ""
                       : fmt::format("{}% of {}", done * 100 / total, kvmcore::FormatSize(total)));
  }

  void Show(const std::string& news) {
    const std::string line = news.empty() ? "" : verb_ + ": " + news;
    if (std::exchange(shown_, line) != line && visible())
      std::fputs(fmt::format("\r\x1b[K{}", line).c_str(), stderr);
  }

 private:
  const std::string verb_;
  std::string shown_;
};

}  // namespace vmm
