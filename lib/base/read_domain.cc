#include "base/read_domain.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace kvmcore {
namespace {

// Most sections last nanoseconds. One that lasts longer was preempted or is waiting for a page,
// and is best served by giving up the CPU.
void AwaitZero(const std::atomic<uint32_t>& readers) {
  constexpr int kSpins = 4096;
  constexpr std::chrono::microseconds kLongestNap(1000);
  std::chrono::microseconds nap(1);
  for (int spins = 0; readers.load(std::memory_order_seq_cst) != 0;) {
    if (spins < kSpins) {
      ++spins;
    } else {
      std::this_thread::sleep_for(nap);
      nap = std::min(nap * 2, kLongestNap);
    }
  }
}

}  // namespace

void ReadDomain::Synchronize() {
  const unsigned phase = phase_.load(std::memory_order_relaxed);
  Drain(phase ^ 1);  // Readers that loaded the phase before the last flip and counted in late.
  phase_.store(phase ^ 1, std::memory_order_relaxed);
  Drain(phase);
}

void ReadDomain::Drain(unsigned phase) const {
  for (const Cpu& cpu : cpus_.all()) AwaitZero(cpu.readers[phase]);
}

}  // namespace kvmcore
