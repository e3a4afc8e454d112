// The pager's thread, and everything that belongs to it.
//
// It waits only in poll(2). It never touches an absent page, takes the slot writers' lock, waits
// for readers or pauses vCPUs: a vCPU sleeps in a fault holding KVM's own read lock, slot changes
// wait for that, and only this thread can end the fault.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <thread>

#include "base/lingering.h"
#include "paging/discarder.h"
#include "paging/evictor.h"
#include "paging/fetcher.h"
#include "paging/pager_access.h"
#include "paging/request_queue.h"

namespace kvmcore {

class PagerLoop {
 public:
  static absl::StatusOr<std::unique_ptr<PagerLoop>> Start(GuestMemory& memory,
                                                          const PagerOptions& options,
                                                          HostFeatures features);
  ~PagerLoop();

  // From any thread: run `task` on the pager's, later, or before returning.
  void Post(std::function<void()> task) { mailbox_.Post(std::move(task)); }
  void Call(const std::function<void()>& task) { mailbox_.Call(thread_, task); }

  // Other threads may use only what is constant in `state()`, `pages.Get` and `Submit`.
  PagerState& state() { return state_; }
  Fetcher& fetcher() { return fetcher_; }
  Evictor& evictor() { return evictor_; }
  Discarder& discarder() { return discarder_; }
  RequestQueue& requests() { return requests_; }

 private:
  PagerLoop(GuestMemory& memory, const PagerOptions& options, PagedRegion region,
            HostMemory page_infos, HostMemory huge_buffers, bool allow_io_uring);

  void Run();
  // Returns whether there was a fault or a message.
  bool TakeEvents();
  void Sleep();
  bool Work();
  void GiveUp();

  Mailbox mailbox_;
  PagerState state_;
  Evictor evictor_{state_};
  Fetcher fetcher_;
  Discarder discarder_{state_};
  RequestQueue requests_{state_, fetcher_};
  Lingering lingering_{std::chrono::microseconds(50)};
  bool closing_ = false;
  bool gave_up_ = false;
  std::jthread thread_;
};

}  // namespace kvmcore
