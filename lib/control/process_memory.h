// How much memory this process has, nearly all of which is its guest's. Thread-safe.
#pragma once

#include <fcntl.h>

#include <array>
#include <sstream>

#include "base/bits.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::control {

class ProcessMemory {
 public:
  struct Usage {
    uint64_t resident_bytes = 0;
    uint64_t shared_bytes =
        0;  // The part of those that is mapped from files, and so can be shared.
  };

  // Zeros where there is no /proc.
  Usage usage() const {
    std::array<char, 128> text{};
    if (pread(file_.get(), text.data(), text.size() - 1, 0) < 0) return {};
    uint64_t size = 0;
    uint64_t resident = 0;
    uint64_t shared = 0;
    std::istringstream(text.data()) >> size >> resident >> shared;
    return {.resident_bytes = resident * HostPageSize(), .shared_bytes = shared * HostPageSize()};
  }

 private:
  const Fd file_{open("/proc/self/statm", O_RDONLY | O_CLOEXEC)};  // Before we are confined.
};

}  // namespace kvmcore::control
