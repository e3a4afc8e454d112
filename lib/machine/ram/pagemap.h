// Tells which pages of a private mapping have been touched, without touching them. It reads the
// file that Linux's Documentation/admin-guide/mm/pagemap.rst describes. Thread-safe.
#pragma once

#include "base/window.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/memory/host_memory.h"

namespace kvmcore {

class Pagemap {
 public:
  static constexpr auto kPath = "/proc/self/pagemap";

  Pagemap();

  // Those of the window's frames that have a page of their own in `host`, and so may differ from
  // what was mapped. Where the file cannot be read, that is all of them.
  FrameMask Touched(const HostMemory& host, const Window& window) const;

 private:
  Fd file_;
};

}  // namespace kvmcore
