#include "store/racing_get.h"

#include <bit>

namespace kvmcore::store {

// What the runners share with the caller, who may leave first.
struct RacingGets::Race::Course {
  explicit Course(Request asked) : request(std::move(asked)) {}

  // A failure counts only once nobody is left who might succeed.
  void Finish(absl::StatusOr<std::string> answer) {
    const MutexLock lock(mutex);
    const bool is_last = --runners == 0;
    if (!result && (answer.ok() || is_last)) result = std::move(answer);
    changed.NotifyAll();
  }

  void Cancel() {
    const MutexLock lock(mutex);
    if (!result) result = absl::CancelledError("the wait for the store was cancelled");
    changed.NotifyAll();
  }

  bool AwaitUntil(Clock::time_point time) {
    const MutexLock lock(mutex);
    while (!result && changed.WaitUntil(mutex, time)) {
    }
    return result.has_value();
  }

  const Request request;
  std::stop_source stop;
  Mutex mutex;
  Condition changed;
  int runners ABSL_GUARDED_BY(mutex) = 0;
  std::optional<absl::StatusOr<std::string>> result ABSL_GUARDED_BY(mutex);
};

RacingGets::Race::Race(RacingGets& gets, Request request, const std::stop_token& cancel)
    : gets_(gets),
      course_(std::make_shared<Course>(std::move(request))),
      second_start_(Clock::now() + gets.PatienceFor(course_->request.size)),
      on_cancel_(cancel, [this] { course_->Cancel(); }) {
  StartRunner(/*is_second=*/false);
}

RacingGets::Race::~Race() { course_->stop.request_stop(); }

void RacingGets::Race::StartRunner(bool is_second) {
  {
    const MutexLock lock(course_->mutex);
    ++course_->runners;
  }
  if (is_second) ++gets_.second_runners_;
  const auto run = [&gets = gets_, course = course_, is_second] {
    const auto& [key, offset, size] = course->request;
    const Clock::time_point start = Clock::now();
    absl::StatusOr<std::string> answer =
        gets.objects_.Get(key, offset, size, course->stop.get_token());
    if (answer.ok()) gets.NoteTime(size, Clock::now() - start);
    if (is_second) --gets.second_runners_;
    course->Finish(std::move(answer));
  };
  if (!gets_.runners_.Run({.work = run}).ok()) run();
}

bool RacingGets::Race::AwaitUntil(Clock::time_point time) {
  constexpr std::chrono::milliseconds kWaitForATurn(50);
  while (second_start_ && *second_start_ < time) {
    if (course_->AwaitUntil(*second_start_)) return true;
    if (gets_.second_runners_ >= kMaxSecondRunners) {
      *second_start_ += kWaitForATurn;
      continue;
    }
    second_start_.reset();
    StartRunner(/*is_second=*/true);
  }
  return course_->AwaitUntil(time);
}

absl::StatusOr<std::string> RacingGets::Race::TakeResult() {
  const MutexLock lock(course_->mutex);
  return std::move(course_->result).value_or(absl::UnknownError("there is no result yet"));
}

RacingGets::Clock::duration RacingGets::PatienceFor(uint64_t size) const {
  constexpr Clock::duration kLeast = std::chrono::milliseconds(100);
  constexpr Clock::duration kWithNoExperience = std::chrono::seconds(1);
  const Clock::duration usual = usual_times_[std::bit_width(size)];
  return usual == Clock::duration() ? kWithNoExperience : std::max(kLeast, 3 * usual);
}

// A moving average. A note that is lost to another thread's does no harm.
void RacingGets::NoteTime(uint64_t size, Clock::duration time) {
  std::atomic<Clock::duration>& usual = usual_times_[std::bit_width(size)];
  const Clock::duration before = usual;
  usual = before == Clock::duration() ? time : (3 * before + time) / 4;
}

}  // namespace kvmcore::store
