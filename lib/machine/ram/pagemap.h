// Tells which pages of a private mapping have been touched, without touching them. It uses the
// file that Linux's Documentation/admin-guide/mm/pagemap.rst describes. Thread-safe.
#pragma once

#include <optional>

#include "base/window.h"
#include "confine/needs.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/memory/host_memory.h"

namespace kvmcore {

class Pagemap {
 public:
  struct Frames {
    FrameMask mapped;
    FrameMask own;  // These have a page of their own, and so may differ from what was mapped.
  };

  static void Declare(confine::Needs& needs);

  explicit Pagemap(HostMemory host);

  // Nothing if the file cannot be read.
  std::optional<Frames> Look(uint64_t window_offset) const;
  // Those of the window's frames that have a page of their own, or all if we cannot tell.
  FrameMask Touched(const Window& window) const;
  // The windows that have any such frame. Before Linux 6.7 it cannot tell, and gives them all.
  std::vector<Extent> TouchedWindows() const;

 private:
  HostMemory host_;
  Fd file_;
};

}  // namespace kvmcore
