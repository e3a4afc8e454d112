// --owned: the program that has started this one through the C API, if one has.
#pragma once

#include <unistd.h>

#include <csignal>
#include <tuple>

#include "control/owner_line.h"

namespace vmm {

class Owner {
 public:
  using Report = kvmcore::control::OwnerReport;

  static Owner OnTheLine() {
    std::signal(SIGPIPE, SIG_IGN);  // It may have gone.
    Owner owner;
    owner.line_ = kvmcore::control::kOwnerLine;
    return owner;
  }

  int line() const { return line_; }  // Negative if there is none.

  void Tell(const Report& report) const {
    if (line_ >= 0) std::ignore = write(line_, &report, sizeof(report));
  }

 private:
  int line_ = -1;
};

}  // namespace vmm
