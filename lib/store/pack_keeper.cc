#include "store/pack_keeper.h"

#include <unistd.h>

#include "store/stop_after.h"

namespace kvmcore::store {

PackKeeper::PackKeeper(const PatientStore& store, const DiskCache& cache, const KnownName& name)
    : store_(store.CancelledBy(cancel_.get_token()).Impatient()),
      cache_(cache),
      name_(name),
      thread_(StartStoppableThread("lease", std::bind_front(&PackKeeper::Keep, this))) {}

// A request that was cut short might still write the lease after we had removed it.
PackKeeper::~PackKeeper() {
  const StopAfter grace(cancel_);
  thread_ = std::jthread();
}

void PackKeeper::Keep(const std::stop_token& stop) {
  // Loading libcurl takes as long as starting a guest does, and should not get in its way.
  constexpr int kNiceness = 10;
  std::ignore = nice(kNiceness);  // On Linux it is this thread's alone.

  constexpr std::chrono::seconds kPause(2);
  do {
    lease_ = Lease::Take(store_, LeaseKind::kKeep, name_.outline().summary.packs);
  } while (absl::IsUnavailable(lease_.status()) && SleepUnlessStopped(kPause, stop));
  if (stop.stop_requested()) return;
  if (!lease_.ok()) {
    store_.Warn(WithCure(lease_.status(),
                         "without that lease, do not remove the snapshot while the guest runs"));
    return;
  }
  const absl::Status in_time = CheckNotTooLate(store_.CancelledBy(stop));
  if (absl::IsDataLoss(in_time)) store_.Warn(in_time);
}

// While the name stands for our manifest, nobody has had cause to collect its packs.
absl::Status PackKeeper::CheckNotTooLate(const PatientStore& store) const {
  const absl::StatusOr<bool> is_current = name_.Confirm(store);
  if (is_current.value_or(false)) return absl::OkStatus();
  if (!absl::IsNotFound(is_current.status())) RETURN_IF_ERROR(is_current.status());

  KnownName::Forget(cache_, store, name_.key());
  ASSIGN_OR_RETURN(const std::set<std::string> lost,
                   FindLostPacks(store, **lease_, name_.outline().summary.packs));
  if (lost.empty()) return absl::OkStatus();
  return DataLoss(
      "{} has just been replaced or removed, and collected; this guest will stop if it needs a "
      "chunk "
      "that the host lacks, so restore it again",
      Quote(name_.key()));
}

}  // namespace kvmcore::store
