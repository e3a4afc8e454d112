// A counter that one thread adds to, and any thread reads.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>

namespace kvmcore {

class Count {
 public:
  // With one writer, this needs no locked instruction.
  void operator+=(uint64_t more) { value_.store(*this + more, std::memory_order_relaxed); }
  // NOLINTNEXTLINE(google-explicit-constructor)
  operator uint64_t() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> value_ = 0;
};

// As `DeviceStats::counts`.
using Counts = std::map<std::string, uint64_t>;

}  // namespace kvmcore
