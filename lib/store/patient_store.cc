#include "store/patient_store.h"

#include <random>

#include "base/status.h"
#include "base/thread.h"
#include "store/layout.h"
#include "store/racing_get.h"

namespace kvmcore::store {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kFirstBackOff(20);
constexpr milliseconds kLongestBackOff(2000);
constexpr milliseconds kOutageTime(2000);  // A request that takes longer is worth telling of.
// On a slow link every request takes long, and the operator needs to hear that only now and then.
constexpr std::chrono::minutes kTimeBetweenOutages(1);
constexpr int kTriesForGoodBytes = 3;

// Clients that failed together then come back apart.
milliseconds Jittered(milliseconds time) {
  thread_local std::minstd_rand random(std::chrono::steady_clock::now().time_since_epoch().count());
  return time / 2 + milliseconds(random() % (time.count() / 2 + 1));
}

double SecondsIn(milliseconds time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

struct PatientStore::Shared {
  Shared(std::shared_ptr<ObjectStore> store, const StoreOptions& options)
      : objects(std::move(store)), on_warning(options.on_warning) {}

  const std::shared_ptr<ObjectStore> objects;
  const std::string location = objects->location();
  const std::function<void(const absl::Status&)> on_warning;
  std::atomic<bool> is_out = false;
  std::atomic<Clock::time_point> quiet_until;
  RacingGets gets{*objects};
};

PatientStore::PatientStore(std::shared_ptr<ObjectStore> objects, const StoreOptions& options)
    : shared_(std::make_shared<Shared>(std::move(objects), options)),
      deadline_(options.deadline),
      cancel_(options.cancel) {}

PatientStore PatientStore::CancelledBy(std::stop_token cancel) const {
  PatientStore copy = *this;
  copy.cancel_ = std::move(cancel);
  return copy;
}

PatientStore PatientStore::Impatient() const {
  PatientStore copy = *this;
  copy.deadline_ = std::min(deadline_, milliseconds(1000));
  copy.tells_of_outages_ = false;
  return copy;
}

const std::string& PatientStore::location() const { return shared_->location; }

void PatientStore::Warn(const absl::Status& warning) const {
  if (shared_->on_warning) shared_->on_warning(warning);
}

void PatientStore::NoteOutage(const absl::Status& why) const {
  const Clock::time_point now = Clock::now();
  if (!tells_of_outages_ || now < shared_->quiet_until.load()) return;
  if (shared_->is_out.exchange(true)) return;
  shared_->quiet_until = now + kTimeBetweenOutages;
  Warn(WithContext(fmt::format("waiting up to {:g} s for the store", SecondsIn(deadline_)), why));
}

void PatientStore::NoteAnswer() const {
  if (shared_->is_out.exchange(false)) Warn(Unavailable("{} answers again", location()));
}

absl::Status PatientStore::Persist(
    absl::FunctionRef<absl::Status(Clock::time_point give_up)> attempt) const {
  const Clock::time_point start = Clock::now();
  const Clock::time_point give_up = start + deadline_;
  for (milliseconds back_off = kFirstBackOff; !cancel_.stop_requested();) {
    absl::Status result = attempt(give_up);
    if (result.ok()) NoteAnswer();
    if (!absl::IsUnavailable(result)) return result;

    const Clock::time_point now = Clock::now();
    const milliseconds pause = Jittered(back_off);
    if (now + pause >= give_up) {
      return WithContext(
          fmt::format("the store has failed past its deadline of {:g} s", SecondsIn(deadline_)),
          result);
    }
    if (now - start >= kOutageTime) NoteOutage(result);
    SleepUnlessStopped(pause, cancel_);
    back_off = std::min(back_off * 2, kLongestBackOff);
  }
  return absl::CancelledError("the wait for the store was cancelled");
}

absl::StatusOr<std::string> PatientStore::GetOnce(const std::string& key, uint64_t offset,
                                                  uint64_t size, Clock::time_point give_up) const {
  const auto silence = [this] { return Unavailable("{} does not answer", location()); };
  RacingGets::Race race(shared_->gets, {.key = key, .offset = offset, .size = size}, cancel_);
  while (!race.AwaitUntil(std::min(give_up, Clock::now() + kOutageTime))) {
    if (Clock::now() >= give_up) return silence();
    NoteOutage(silence());
  }
  return race.TakeResult();
}

absl::StatusOr<std::string> PatientStore::Get(const std::string& key, uint64_t offset,
                                              uint64_t size) const {
  std::string bytes;
  const auto attempt = [&](Clock::time_point give_up) {
    ASSIGN_OR_RETURN(bytes, GetOnce(key, offset, size, give_up));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Persist(attempt));
  return bytes;
}

absl::StatusOr<std::string> PatientStore::Get(const std::string& key, uint64_t offset,
                                              uint64_t size, Check check) const {
  absl::Status checked;
  for (int tries = 0; tries < kTriesForGoodBytes; ++tries) {
    ASSIGN_OR_RETURN(std::string bytes, Get(key, offset, size));
    checked = check(bytes);
    if (checked.ok()) return bytes;
  }
  return checked;
}

absl::Status PatientStore::Put(const std::string& key, std::string_view bytes) const {
  return Persist([&](auto /*give_up*/) { return shared_->objects->Put(key, bytes, cancel_); });
}

absl::Status PatientStore::Delete(const std::string& key) const {
  return Persist([&](auto /*give_up*/) { return shared_->objects->Delete(key, cancel_); });
}

absl::StatusOr<std::vector<ObjectInfo>> PatientStore::List(const std::string& folder) const {
  std::vector<ObjectInfo> objects;
  const auto attempt = [&](auto /*give_up*/) {
    ASSIGN_OR_RETURN(objects, shared_->objects->List(folder, cancel_));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(Persist(attempt));
  std::erase_if(objects, [&](const ObjectInfo& object) {
    const bool is_within = object.key.starts_with(folder) && object.key != folder;
    return !is_within || object.key.find('/', folder.size()) != std::string::npos;
  });
  std::ranges::sort(objects, {}, &ObjectInfo::key);
  return objects;
}

absl::Status PatientStore::CheckGone(const std::string& folder,
                                     const std::set<std::string>& keys) const {
  if (keys.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> objects, List(folder));
  for (const ObjectInfo& object : objects) {
    if (!keys.contains(object.key)) continue;
    return FailedPrecondition("{} lists {}, but does not find it; try again", location(),
                              Quote(object.key));
  }
  return absl::OkStatus();
}

}  // namespace kvmcore::store
