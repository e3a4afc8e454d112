#include "store/lease.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/thread.h"
#include "snapshot/format.h"
#include "store/layout.h"
#include "store/parallel.h"
#include "store/stop_after.h"

namespace kvmcore::store {
namespace {

constexpr std::chrono::minutes kRenewalTime(5);
constexpr auto kLastLine = "end";

std::string LeasePrefix(LeaseKind kind) {
  return fmt::format("{}{}-", kLeasesFolder, kind == LeaseKind::kKeep ? "keep" : "condemn");
}

}  // namespace

Lease::Lease(PatientStore store, std::string id, LeaseKind kind, std::span<const std::string> packs)
    : store_(std::move(store)),
      id_(std::move(id)),
      key_(LeasePrefix(kind) + id_),
      text_(absl::StrJoin(packs, "\n") + "\n" + kLastLine) {}

absl::StatusOr<std::unique_ptr<Lease>> Lease::Take(const PatientStore& store, LeaseKind kind,
                                                   std::span<const std::string> packs) {
  ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
  std::unique_ptr<Lease> lease(new Lease(store, snapshot::Hex(id), kind, packs));
  RETURN_IF_ERROR(lease->Write(store));
  const auto renew = [self = lease.get()](const std::stop_token& stop) {
    while (SleepUnlessStopped(kRenewalTime, stop)) {
      self->Write(self->store_.CancelledBy(stop).Impatient()).IgnoreError();
    }
  };
  ASSIGN_OR_RETURN(lease->renewer_, StartStoppableThread("lease", renew));
  return lease;
}

// If the store is out, the lease ends by itself.
Lease::~Lease() {
  renewer_ = {};
  const std::stop_source out_of_time;
  const StopAfter grace(out_of_time);
  store_.CancelledBy(out_of_time.get_token()).Impatient().Delete(key_).IgnoreError();
}

absl::Status Lease::Write(const PatientStore& store) {
  const Clock::time_point start = Clock::now();
  RETURN_IF_ERROR(store.Put(key_, text_));
  const bool was_held = CheckHeld().ok();
  const MutexLock lock(mutex_);
  has_lapsed_ = !was_held;
  renewed_ = start;
  return absl::OkStatus();
}

// Half of its time is left for the request that the caller is about to make.
absl::Status Lease::CheckHeld() const {
  const MutexLock lock(mutex_);
  if (!has_lapsed_ && 2 * (Clock::now() - renewed_) < kLeaseTime) return absl::OkStatus();
  return absl::AbortedError("its lease on the store could not be renewed in time; run it again");
}

bool LeasedPacks::Covers(const std::string& pack) const {
  return packs.contains(pack) ||
         writers.contains(PackName::Parse(pack).value_or(PackName()).writer);
}

absl::StatusOr<Leases> Leases::List(const PatientStore& store, const Lease& ours) {
  Leases leases;
  ASSIGN_OR_RETURN(leases.all_, store.List(kLeasesFolder));
  const auto own = std::ranges::find(leases.all_, ours.key(), &ObjectInfo::key);
  if (own == leases.all_.end()) {
    return FailedPrecondition("{} does not list what was just written to it, and so is not safe",
                              store.location());
  }
  leases.now_ = own->modified;
  return leases;
}

bool Leases::HasEnded(const ObjectInfo& object) const {
  return now_ - object.modified > kLeaseTime;
}

absl::StatusOr<LeasedPacks> Leases::Read(const PatientStore& store, LeaseKind kind) const {
  const std::string prefix = LeasePrefix(kind);
  Mutex mutex;
  LeasedPacks leased;
  std::set<std::string> just_given_up;
  const auto read = [&](size_t number) {
    const std::string& key = all_[number].key;
    if (!key.starts_with(prefix) || HasEnded(all_[number])) return absl::OkStatus();
    const auto is_whole = [&](std::string_view text) {
      if (text.ends_with(kLastLine)) return absl::OkStatus();
      return DataLoss("lease {} in {} is damaged", Quote(key), store.location());
    };
    const absl::StatusOr<std::string> text = store.Get(key, 0, kMaxObjectSize, is_whole);

    const MutexLock lock(mutex);
    if (absl::IsNotFound(text.status())) {
      just_given_up.insert(key);
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(text.status());
    leased.writers.insert(key.substr(prefix.size()));
    for (const auto line : absl::StrSplit(*text, '\n')) leased.packs.emplace(line);
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(InParallel(all_.size(), kConnections, read));
  RETURN_IF_ERROR(store.CheckGone(kLeasesFolder, just_given_up));
  return leased;
}

// A collector that began before our lease was there either still has its own, or has done its
// removing. So its lease is looked for first.
absl::StatusOr<std::set<std::string>> FindLostPacks(const PatientStore& store, const Lease& ours,
                                                    std::span<const std::string> packs) {
  std::set<std::string> lost;
  if (packs.empty()) return lost;
  ASSIGN_OR_RETURN(const Leases leases, Leases::List(store, ours));
  ASSIGN_OR_RETURN(const LeasedPacks condemned, leases.Read(store, LeaseKind::kCondemn));
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> remaining, store.List(kPacksFolder));
  for (const std::string& pack : packs) {
    const bool remains = std::ranges::binary_search(remaining, pack, {}, &ObjectInfo::key);
    if (!remains || condemned.Covers(pack)) lost.insert(pack);
  }
  return lost;
}

}  // namespace kvmcore::store
