// One `T` for each CPU, so that threads on different CPUs write different cache lines. A thread may
// migrate or be preempted at any moment, so `T` must still be thread-safe.
#pragma once

#include <sys/rseq.h>
#include <sys/sysinfo.h>

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/bits.h"

namespace kvmcore {

template <typename T>
class PerCpu {
  static_assert(alignof(T) >= kFalseSharingRange);

 public:
  T& Local() const { return copies_[CurrentCpu() & mask_]; }
  std::span<T> all() const { return copies_; }

 private:
  // What sched_getcpu() does, without the call. Where the kernel does not keep the number there,
  // threads are spread by their addresses instead.
  static unsigned CurrentCpu() {
    const auto* area = static_cast<const char*>(__builtin_thread_pointer()) + __rseq_offset;
    const auto cpu = static_cast<int>(reinterpret_cast<const volatile rseq*>(area)->cpu_id);
    if (cpu >= 0) [[likely]]
      return cpu;
    return reinterpret_cast<uintptr_t>(area) * 0x9e37'79b9'7f4a'7c15 >> 48;
  }

  const unsigned mask_ = std::bit_ceil(static_cast<unsigned>(get_nprocs_conf())) - 1;
  mutable std::vector<T> copies_ = std::vector<T>(mask_ + 1);
};

}  // namespace kvmcore
