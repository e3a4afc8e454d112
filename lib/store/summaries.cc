#include "store/summaries.h"

#include "base/mutex.h"
#include "store/layout.h"
#include "store/parallel.h"

namespace kvmcore::store {
namespace {

absl::StatusOr<Summary> ReadSummary(const PatientStore& store, const std::string& key) {
  constexpr uint64_t kEnoughForMost = 32_KiB;
  ASSIGN_OR_RETURN(const std::string start, store.Get(key, 0, kEnoughForMost));
  absl::StatusOr<Summary> summary = Summary::Decode(start);
  if (summary.ok()) return summary;

  // It is longer than that, or was damaged on its way.
  const uint64_t size = std::max(Summary::EndIn(start).value_or(0), kEnoughForMost);
  const auto decode = [&](std::string_view bytes) {
    summary = Summary::Decode(bytes);
    return summary.status();
  };
  RETURN_IF_ERROR(store.Get(key, 0, size, decode).status());
  return summary;
}

}  // namespace

std::string DescribeStored(const PatientStore& store, const std::string& name) {
  return fmt::format("snapshot {} in {}", Quote(name), store.location());
}

absl::Status ForEachSummary(const PatientStore& store, SummaryVisitor visit) {
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> manifests, store.List(kSnapshotsFolder));
  Mutex mutex;
  std::set<std::string> just_removed;
  const auto read = [&](size_t number) {
    const ObjectInfo& manifest = manifests[number];
    const std::string name = manifest.key.substr(std::strlen(kSnapshotsFolder));
    const absl::StatusOr<Summary> summary = ReadSummary(store, manifest.key);

    const MutexLock lock(mutex);
    if (summary.ok()) return visit(name, manifest, summary);
    if (absl::IsNotFound(summary.status())) {
      just_removed.insert(manifest.key);
      return absl::OkStatus();
    }
    return visit(name, manifest,
                 WithContext("cannot read " + DescribeStored(store, name), summary.status()));
  };
  RETURN_IF_ERROR(InParallel(manifests.size(), kConnections, read));
  return store.CheckGone(kSnapshotsFolder, just_removed);
}

}  // namespace kvmcore::store
