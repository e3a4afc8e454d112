// --owned: the program that has started this one through the C API, if one has.
#pragma once

#include <unistd.h>

#include <csignal>
#include <string>
#include <tuple>
#include <vector>

#include <absl/strings/str_split.h>

#include "base/file.h"
#include "base/status.h"
#include "control/owner_line.h"
#include "sandbox/wire/protocol.h"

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

  // Call it once, and only for --owners-env.
  static absl::StatusOr<std::vector<std::string>> TakeVariables() {
    const kvmcore::Fd file(kvmcore::control::kOwnersVariables);
    ASSIGN_OR_RETURN(
        const std::string text,
        kvmcore::ReadWholeFile("the list of variables", kvmcore::PathOfDescriptor(file.get()),
                               kvmcore::wire::kMaxBodySize));
    return absl::StrSplit(text, '\0', absl::SkipEmpty());
  }

  int line() const { return line_; }  // Negative if there is none.

  void Tell(const Report& report) const {
    if (line_ >= 0) std::ignore = write(line_, &report, sizeof(report));
  }

 private:
  int line_ = -1;
};

}  // namespace vmm
