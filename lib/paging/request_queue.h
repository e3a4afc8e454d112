// The outstanding requests of every `PageRequester`. For the pager's thread.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <vector>

#include "paging/fetcher.h"

namespace kvmcore {

class RequestQueue {
 public:
  struct Request {
    const void* owner;
    uint64_t generation;             // Of the slots that `runs` came from.
    std::vector<PageRun> runs = {};  // What is left of them, last first.
    std::function<void(PageOutcome)> done = {};
    PageOutcome outcome = PageOutcome::kReady;
  };

  RequestQueue(PagerState& state, Fetcher& fetcher) : state_(state), fetcher_(fetcher) {}

  // From any thread.
  void Submit(Request request);

  // Returns how many it dropped. A callback may call this and `FinishAll`.
  size_t Cancel(const void* owner);
  void FinishAll(PageOutcome outcome);

  // Asks for missing pages and answers finished requests. Says whether any got further.
  bool Advance();

 private:
  bool Advance(Request& request);
  void Admit();
  void Answer();

  PagerState& state_;
  Fetcher& fetcher_;
  Mutex mutex_;
  std::list<Request> submitted_ ABSL_GUARDED_BY(mutex_);
  std::list<Request> waiting_;
  std::list<Request> answering_;
};

}  // namespace kvmcore
