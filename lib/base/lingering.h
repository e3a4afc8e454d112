// Being woken can cost a thread more than the work that it is woken for. So while events come thick
// and fast it waits for the next one awake, as KVM's halt polling does, but lets anyone else who
// wants its CPU go first. For one thread.
#pragma once

#include <sched.h>

#include <chrono>

#include <absl/functional/function_ref.h>

namespace kvmcore {

class Lingering {
 public:
  explicit Lingering(std::chrono::microseconds longest) : longest_(longest) {}

  // Asks `has_news` again and again, if that is worth while. False means that it is time to sleep.
  bool Await(absl::FunctionRef<bool()> has_news) {
    if (!events_are_dense_) return false;
    const Clock::time_point start = Clock::now();
    if (start < no_lingering_until_) return false;
    for (Clock::time_point now = start; now - start < longest_;) {
      sched_yield();
      now = Clock::now();
      // A busy neighbour keeps the CPU for a whole time slice, where a sleeper would have preempted
      // it. Having met one, we do not linger again for twenty times as long as that took.
      const Clock::duration waited = now - start;
      if (waited > 20 * longest_) no_lingering_until_ = now + 20 * waited;
      if (has_news()) return true;
    }
    return false;
  }

  // Runs `sleep`, and learns from how long it takes.
  void Sleep(absl::FunctionRef<void()> sleep) {
    const Clock::time_point start = Clock::now();
    sleep();
    events_are_dense_ = Clock::now() - start < longest_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  const std::chrono::microseconds longest_;
  bool events_are_dense_ = false;
  Clock::time_point no_lingering_until_;
};

}  // namespace kvmcore
