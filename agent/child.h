// A command's process, and our ends of its streams.
#pragma once

#include <array>

#include "kvmcore/base/fd.h"
#include "sandbox/wire/fields.h"

namespace agent {

struct Child {
  // In a session of its own. The error is ENOENT or EACCES only if it is the program's.
  static Child Start(const kvmcore::wire::Fields& request);

  void Resize(const kvmcore::wire::Fields& size) const;
  // It goes to the command's process group and its terminal's foreground job. An interrupt goes
  // only to the second, if there is one.
  void Signal(int signal) const;

  pid_t pid = 0;
  bool has_terminal = false;
  // None of them blocks. With a terminal, the first two are its master and the last is empty.
  kvmcore::Fd input = {};
  std::array<kvmcore::Fd, 2> outputs = {};
};

}  // namespace agent
