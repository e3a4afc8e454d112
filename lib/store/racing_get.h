// Repeats a read that is slow for its size while it still runs, and takes the first answer. One
// slow server among a store's many then costs a guest little. Thread-safe.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "base/worker_pool.h"
#include "kvmcore/store/object_store.h"

namespace kvmcore::store {

class RacingGets {
 public:
  using Clock = std::chrono::steady_clock;

  struct Request {
    std::string key;
    uint64_t offset;
    uint64_t size;
  };

  // One read, for one thread. Whatever still runs at its end is told to stop.
  class Race {
   public:
    Race(RacingGets& gets, Request request, const std::stop_token& cancel);
    ~Race();

    // Whether there is a result by then.
    bool AwaitUntil(Clock::time_point time);
    absl::StatusOr<std::string> TakeResult();

   private:
    struct Course;

    void StartRunner(bool is_second);

    RacingGets& gets_;
    const std::shared_ptr<Course> course_;
    std::optional<Clock::time_point> second_start_;
    const std::stop_callback<std::function<void()>> on_cancel_;
  };

  // `objects` outlives this.
  explicit RacingGets(ObjectStore& objects) : objects_(objects) {}

 private:
  // More would add to the load of a store that is slow for everyone.
  static constexpr int kMaxSecondRunners = 4;

  Clock::duration PatienceFor(uint64_t size) const;
  void NoteTime(uint64_t size, Clock::duration time);

  ObjectStore& objects_;
  std::array<std::atomic<Clock::duration>, 65> usual_times_ = {};  // By the size's width in bits.
  std::atomic<int> second_runners_ = 0;
  WorkerPool runners_{256};
};

}  // namespace kvmcore::store
