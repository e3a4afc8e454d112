#include "store/push.h"

#include "store/lease.h"
#include "store/parallel.h"
#include "store/placement.h"
#include "store/push_source.h"

namespace kvmcore::store {
namespace {

constexpr size_t kUploads = 8;  // Each has a pack in memory.

absl::Status OfferWhatIsStored(const PatientStore& store, std::span<const ObjectInfo> packs,
                               Placement& placement) {
  Mutex mutex;
  return InParallel(packs.size(), kConnections, [&](size_t number) {
    const std::optional<PackName> name = PackName::Parse(packs[number].key);
    if (!name) return absl::OkStatus();
    const auto list = store.Get(packs[number].key, 0, PackListSize(name->chunks));
    if (absl::IsNotFound(list.status())) return absl::OkStatus();  // It has just been collected.
    RETURN_IF_ERROR(list.status());
    const std::vector<PackEntry> entries = DecodePackList(*list);
    const MutexLock lock(mutex);
    placement.Offer(*name, entries);
    return absl::OkStatus();
  });
}

uint64_t SizeOf(const NewPack& pack) {
  return pack.entries.back().offset + pack.entries.back().size;
}

// Returns how many bytes that was.
absl::StatusOr<uint64_t> Upload(const PatientStore& store, const PushSource& source,
                                const Manifest& manifest, std::span<const NewPack> packs,
                                const Progress& progress) {
  uint64_t total = 0;
  for (const NewPack& pack : packs) total += SizeOf(pack);
  std::atomic<uint64_t> sent = 0;
  const auto upload = [&](size_t number) {
    const NewPack& pack = packs[number];
    std::string bytes = EncodePackList(pack.entries);
    bytes.reserve(SizeOf(pack));
    for (const ChunkRef ref : pack.chunks) {
      ASSIGN_OR_RETURN(const std::string stored, source.Read(ref.layer, manifest[ref]));
      bytes += stored;
    }
    RETURN_IF_ERROR(store.Put(pack.key, bytes));
    sent += bytes.size();
    return absl::OkStatus();
  };
  const auto report = [&] {
    if (progress) progress(sent, total);
  };
  RETURN_IF_ERROR(InParallel(packs.size(), kUploads, upload, report));
  report();
  return total;
}

void WarnOfDisksLeftBehind(const PatientStore& store, const Snapshot& snapshot) {
  for (const DiskConfig& disk : snapshot.config().disks) {
    if (disk.path.empty()) continue;
    store.Warn(FailedPrecondition(
        "image {} is not in the snapshot, so each host needs its own copy; to include it, save the "
        "guest with its disks",
        Quote(disk.path.native())));
  }
}

}  // namespace

absl::StatusOr<PushReport> Push(const PatientStore& store, const Snapshot& snapshot,
                                const std::string& key, const Progress& progress,
                                const std::stop_token& cancel) {
  ASSIGN_OR_RETURN(const PushSource source, PushSource::Of(snapshot));
  // Before the long work, since it shows whether the store can be reached.
  ASSIGN_OR_RETURN(const std::vector<ObjectInfo> stored_packs, store.List(kPacksFolder));
  ASSIGN_OR_RETURN(Manifest manifest, source.Describe(progress, cancel));

  Placement placement(manifest);
  RETURN_IF_ERROR(OfferWhatIsStored(store, stored_packs, placement));
  const std::vector<std::string> chosen = placement.ChosenPacks();
  ASSIGN_OR_RETURN(const auto lease, Lease::Take(store, LeaseKind::kKeep, chosen));
  ASSIGN_OR_RETURN(const std::set<std::string> lost, FindLostPacks(store, *lease, chosen));
  placement.Withdraw(lost);

  const std::vector<NewPack> new_packs = placement.Finish(lease->id());
  ASSIGN_OR_RETURN(const uint64_t sent, Upload(store, source, manifest, new_packs, progress));
  const std::string encoded = manifest.Encode();
  RETURN_IF_ERROR(lease->CheckHeld());
  RETURN_IF_ERROR(store.Put(key, encoded));

  WarnOfDisksLeftBehind(store, snapshot);
  return PushReport{.stored_bytes = manifest.summary.stored_bytes,
                    .sent_bytes = sent + encoded.size()};
}

}  // namespace kvmcore::store
