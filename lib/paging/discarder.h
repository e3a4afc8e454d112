// Turns pages into zeros, or back into the source's. One that is under I/O waits for that to end.
// For the pager's thread.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "paging/pager_state.h"

namespace kvmcore {

class Discarder {
 public:
  explicit Discarder(PagerState& state) : state_(state) {}

  // `done` is called from `Advance`, when all of `run` is dealt with or the pager has failed.
  void Add(PageRun run, Home home, std::function<void()> done) {
    jobs_.push_back({.left = run, .home = home, .done = std::move(done)});
  }

  // Does a bounded piece of each job, and says whether any got further.
  bool Advance();

 private:
  struct Job {
    PageRun left;
    Home home;
    std::function<void()> done;
    size_t forgets = 0;  // In flight.
  };

  bool Advance(Job& job);
  void Drop(PageRun run, Job& job);

  PagerState& state_;
  std::list<Job> jobs_;
};

}  // namespace kvmcore
