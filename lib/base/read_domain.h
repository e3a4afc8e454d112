// Read-side sections and grace periods, in the manner of the kernel's SRCU.
//
// A reader adds one to a counter of the CPU that it is on, and later takes it off that same
// counter. So threads need no registration, and sections may nest, sleep and migrate.
//
// Invariants:
// (1) A writer publishes, and a reader loads, with sequentially consistent atomics. A reader
//     that may have seen the old data therefore made its increment before the writer looks.
// (2) A counter never reads zero while such a reader is inside. A writer that has seen each counter
//     at zero once, not necessarily at the same time, has outlived them all.
// (3) The phase serves progress only: new readers use one of a CPU's two counters while the writer
//     waits for the other to drain.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/per_cpu.h"
#include "kvmcore/base/read_section.h"

namespace kvmcore {

class ReadDomain {
 public:
  // Wait-free, from any thread.
  ReadSection Enter() const {
    return ReadSection(cpus_.Local().readers[phase_.load(std::memory_order_relaxed)]);
  }

  // Returns once every section that began before the call has ended. One caller at a time, and
  // never from inside a section of this domain.
  void Synchronize();

 private:
  struct alignas(kFalseSharingRange) Cpu {
    std::array<std::atomic<uint32_t>, 2> readers{};
  };

  void Drain(unsigned phase) const;

  PerCpu<Cpu> cpus_;
  std::atomic<unsigned> phase_ = 0;
};

}  // namespace kvmcore
