// Hands memory to another process's page fault handler, as Firecracker does. Thread-safe.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "base/mailbox.h"
#include "kvmcore/memory/guest_memory.h"
#include "paging/userfaultfd.h"

namespace kvmcore {

class FaultHandlerLink {
 public:
  struct Options {
    std::filesystem::path socket;
    HostMemory host;  // Offsets in it are offsets in the handler's file.
    uint64_t page_size;
    // As `PagerOptions::on_failure`, for a handler that has died.
    std::function<void(const absl::Status&)> on_failure;
  };

  static absl::StatusOr<std::unique_ptr<FaultHandlerLink>> Connect(GuestMemory& memory,
                                                                   Options options);
  ~FaultHandlerLink();

  // For a machine that is stopping, which a handler that does not answer would hold up for ever.
  // Unless `has_ended` is true a second from now, the memory is given up.
  void GiveUpSoonUnless(std::function<bool()> has_ended);

 private:
  using Clock = std::chrono::steady_clock;

  FaultHandlerLink(GuestMemory& memory, Options options, Userfaultfd faults, Fd socket);

  absl::Status SendRegion() const;
  void Watch();
  void GiveUp(std::string_view because_it);

  GuestMemory& memory_;
  const Options options_;
  const Userfaultfd faults_;
  const Fd socket_;  // Stays open, since a handler may take its closing for the end.
  Fd process_;       // A pidfd of the handler, if the kernel gives one.
  Mailbox mailbox_;

  // These belong to the thread.
  std::optional<Clock::time_point> deadline_;
  std::function<bool()> has_ended_;
  bool gave_up_ = false;
  bool closing_ = false;
  std::jthread thread_;
};

}  // namespace kvmcore
