#include "kvmcore/store/snapshot_store.h"

#include "store/collect.h"
#include "store/local_copy.h"
#include "store/push.h"
#include "store/summaries.h"

namespace kvmcore {
namespace {

using store::LocalCopy;
using store::PatientStore;

absl::StatusOr<Snapshot> SnapshotOver(const std::shared_ptr<LocalCopy>& copy) {
  ASSIGN_OR_RETURN(store::StandIns stand_ins, copy->OpenStandIns());
  return std::move(stand_ins).Open(copy);
}

// So that this host, at least, sees the change at once.
void ForgetName(const PatientStore& store, const StoreOptions& options, const std::string& key) {
  const absl::StatusOr<store::DiskCache> cache = store::DiskCache::Open(options);
  if (cache.ok()) store::KnownName::Forget(*cache, store, key);
}

}  // namespace

absl::StatusOr<PushReport> SnapshotStore::Push(const Snapshot& snapshot, const std::string& name,
                                               const Progress& progress) const {
  const PatientStore store(objects_, options_);
  ASSIGN_OR_RETURN(const std::string key, store::SnapshotKey(name));
  ASSIGN_OR_RETURN(const PushReport report,
                   store::Push(store, snapshot, key, progress, options_.cancel));
  ForgetName(store, options_, key);
  return report;
}

absl::StatusOr<Snapshot> SnapshotStore::Open(const std::string& name) const {
  ASSIGN_OR_RETURN(const auto copy,
                   LocalCopy::Open(objects_, options_, name, LocalCopy::Purpose::kRestore));
  return SnapshotOver(copy);
}

absl::StatusOr<Snapshot> SnapshotStore::Warm(const std::string& name,
                                             const Progress& progress) const {
  ASSIGN_OR_RETURN(const auto copy,
                   LocalCopy::Open(objects_, options_, name, LocalCopy::Purpose::kWarm));
  RETURN_IF_ERROR(copy->FetchImages(/*first=*/0, progress));
  return SnapshotOver(copy);
}

absl::Status SnapshotStore::Pull(const std::string& name, const SnapshotFiles& files,
                                 const Progress& progress) const {
  ASSIGN_OR_RETURN(const auto copy,
                   LocalCopy::Open(objects_, options_, name, LocalCopy::Purpose::kPull));
  ASSIGN_OR_RETURN(const Snapshot snapshot, SnapshotOver(copy));
  RETURN_IF_ERROR(snapshot.Merge(files, MemoryFormat::kPacked, progress));
  const store::Manifest& manifest = copy->outline();
  snapshot::OfferWorkingSet(files.memory, manifest.state.id, manifest.layers[0].size,
                            manifest.working_set);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<StoredSnapshot>> SnapshotStore::List() const {
  const PatientStore store(objects_, options_);
  std::vector<StoredSnapshot> all;
  const auto add = [&](const std::string& name, const ObjectInfo& manifest,
                       const absl::StatusOr<store::Summary>& summary) {
    if (absl::IsDataLoss(summary.status())) {  // One bad object should not hide the rest.
      store.Warn(summary.status());
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(summary.status());
    all.push_back({.name = name,
                   .id = snapshot::Hex(summary->id),
                   .pushed = manifest.modified,
                   .memory_bytes = summary->memory_bytes,
                   .stored_bytes = summary->stored_bytes});
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(store::ForEachSummary(store, add));
  std::ranges::sort(all, {}, &StoredSnapshot::name);
  return all;
}

absl::Status SnapshotStore::Remove(const std::string& name) const {
  const PatientStore store(objects_, options_);
  ASSIGN_OR_RETURN(const std::string key, store::SnapshotKey(name));
  absl::Status found = store.Get(key, 0, 1).status();
  if (found.ok()) RETURN_IF_ERROR(store.Delete(key));
  if (found.ok() || absl::IsNotFound(found)) ForgetName(store, options_, key);
  if (!absl::IsNotFound(found)) return found;
  return NotFound("there is no {}", store::DescribeStored(store, name));
}

absl::StatusOr<CollectReport> SnapshotStore::Collect() const {
  return store::Collect(PatientStore(objects_, options_));
}

}  // namespace kvmcore
