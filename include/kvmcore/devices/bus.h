// Routes a guest's MMIO or port accesses to devices. Add the devices first; `Access` is then safe
// from any number of threads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include <absl/status/status.h>

namespace kvmcore {

// Called from every vCPU thread at once. An access lies wholly inside the device's window, and
// its bytes are little-endian.
class BusDevice {
 public:
  virtual ~BusDevice() = default;
  // `data` arrives zeroed.
  virtual void Read(uint64_t offset, std::span<std::byte> data) = 0;
  virtual void Write(uint64_t offset, std::span<const std::byte> data) = 0;
};

// One address space: MMIO, or x86's ports.
class Bus {
 public:
  // Gives `device`, which must outlive the bus, the `size` addresses from `base`.
  absl::Status Add(uint64_t base, uint64_t size, BusDevice& device);

  // Where no device answers, a read gives all ones and a write is dropped, as on real buses.
  void Access(uint64_t address, bool is_write, std::span<std::byte> data) const;

 private:
  struct Window {
    uint64_t base;
    uint64_t end;
    BusDevice* device;
  };

  std::vector<Window> windows_;  // Sorted.
};

}  // namespace kvmcore
