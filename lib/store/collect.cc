#include "store/collect.h"

#include "store/layout.h"
#include "store/lease.h"
#include "store/parallel.h"
#include "store/summaries.h"

namespace kvmcore::store {
namespace {

using Keys = std::vector<std::string>;

// Anything else in that folder is not ours to remove.
absl::StatusOr<Keys> ListOurPacks(const PatientStore& store) {
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> objects, store.List(kPacksFolder));
  Keys packs;
  for (const ObjectInfo& object : objects) {
    if (PackName::Parse(object.key)) packs.push_back(object.key);
  }
  return packs;
}

absl::Status SpareThoseOfSnapshots(const PatientStore& store, Keys& packs) {
  std::set<std::string> needed;
  const auto note = [&](const auto&, const auto&, const absl::StatusOr<Summary>& summary) {
    if (!summary.ok()) return WithCure(summary.status(), "nothing is freed while it may be needed");
    needed.insert(summary->packs.begin(), summary->packs.end());
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(ForEachSummary(store, note));
  std::erase_if(packs, [&](const std::string& pack) { return needed.contains(pack); });
  return absl::OkStatus();
}

absl::Status DeleteAll(const PatientStore& store, const Keys& keys, const Lease& lease) {
  return InParallel(keys.size(), kConnections, [&](size_t number) {
    RETURN_IF_ERROR(lease.CheckHeld());
    return store.Delete(keys[number]);
  });
}

absl::StatusOr<Keys> ListWhatKillsLeft(const PatientStore& store, const Leases& leases) {
  ASSIGN_OR_RETURN(std::vector<ObjectInfo> objects, store.List(kScratchFolder));
  objects.insert(objects.end(), leases.all().begin(), leases.all().end());
  Keys left;
  for (const ObjectInfo& object : objects) {
    if (IsLeaseOrScratch(object.key) && leases.HasEnded(object)) left.push_back(object.key);
  }
  return left;
}

}  // namespace

absl::StatusOr<CollectReport> Collect(const PatientStore& store) {
  ASSIGN_OR_RETURN(Keys doomed, ListOurPacks(store));
  const uint64_t all_packs = doomed.size();
  RETURN_IF_ERROR(SpareThoseOfSnapshots(store, doomed));
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> any_leases, store.List(kLeasesFolder));
  const bool may_be_no_store =
      all_packs == 0 && any_leases.empty();  // Then we write nothing there.
  if (may_be_no_store) return CollectReport();

  // From here on no push begins to use them. One that has begun either still has its lease, or has
  // written its manifest. So the leases are read first.
  ASSIGN_OR_RETURN(const auto lease, Lease::Take(store, LeaseKind::kCondemn, doomed));
  ASSIGN_OR_RETURN(const Leases leases, Leases::List(store, *lease));
  if (!doomed.empty()) {
    ASSIGN_OR_RETURN(const LeasedPacks kept, leases.Read(store, LeaseKind::kKeep));
    std::erase_if(doomed, [&](const std::string& pack) { return kept.Covers(pack); });
    RETURN_IF_ERROR(SpareThoseOfSnapshots(store, doomed));
  }
  RETURN_IF_ERROR(DeleteAll(store, doomed, *lease));

  ASSIGN_OR_RETURN(const Keys left, ListWhatKillsLeft(store, leases));
  RETURN_IF_ERROR(DeleteAll(store, left, *lease));
  return CollectReport{.removed_packs = doomed.size(), .kept_packs = all_packs - doomed.size()};
}

}  // namespace kvmcore::store
