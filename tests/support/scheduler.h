// The host's side of the `scheduler` guest.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "guests/scheduler.h"
#include "kvmcore/machine/machine.h"
#include "support/files.h"
#include "support/memory.h"

namespace kvmcore {

// A real swap file, to whose reads a delay can be added.
class DelayedSwap : public PageStore {
 public:
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    std::this_thread::sleep_for(delay.load());
    return file_->Read(offset, pages);
  }
  absl::Status Write(uint64_t offset, std::span<const std::byte> pages) override {
    return file_->Write(offset, pages);
  }
  int fd() const override { return delay.load().count() == 0 ? file_->fd() : -1; }

  std::atomic<std::chrono::microseconds> delay;

 private:
  const std::shared_ptr<PageStore> file_ = Must(CreateSwapFile(kDiskDirectory));
};

inline MachineConfig SchedulerGuest(uint32_t vcpus, bool async_page_faults) {
  return {.kernel = GuestPath("scheduler"),
          .cmdline = std::to_string(vcpus),
          .vcpus = vcpus,
          .memory = 2_GiB,
          .memory_limit = 512_MiB,
          .async_page_faults = async_page_faults};
}

// `field` is one of the SCHEDULER_ counts.
inline uint64_t SchedulerCount(Machine& machine, uint32_t vcpu, uint64_t field) {
  return Peek(machine.memory(),
              GuestAddress(SCHEDULER_CPUS) + uint64_t{vcpu} * SCHEDULER_CPU_SIZE + field);
}

}  // namespace kvmcore
