#include "store/store_commands.h"

#include <absl/strings/escaping.h>
#include <absl/time/time.h>

#include "base/scratch_folder.h"
#include "commands.h"
#include "json_output.h"
#include "progress_line.h"
#include "store/disk_cache.h"
#include "store/open_store.h"

namespace vmm {
namespace {

using kvmcore::FormatSize;
using kvmcore::SnapshotStore;

// Calls `act` with the store that `url` is in, and the snapshot's name there.
template <typename Act>
auto InStoreOf(const std::string& url, const kvmcore::StoreOptions& options, const Act& act)
    -> std::invoke_result_t<Act, SnapshotStore, std::string> {
  ASSIGN_OR_RETURN(const SnapshotUrl parsed, SnapshotUrl::Parse(url));
  ASSIGN_OR_RETURN(const SnapshotStore store, OpenStore(parsed.store, options));
  return act(store, parsed.name);
}

std::string DateOf(const kvmcore::StoredSnapshot& snapshot) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromChrono(snapshot.pushed),
                          absl::UTCTimeZone());
}

}  // namespace

int PushSnapshot(const StoreRequest& request) {
  const absl::StatusOr<kvmcore::Snapshot> snapshot = request.local.Open();
  if (!snapshot.ok()) return Fail(snapshot.status());
  const auto report =
      InStoreOf(request.url, request.local.store, [&](const auto& store, const auto& name) {
        ProgressLine line("pushing");
        return store.Push(*snapshot, name, std::ref(line));
      });
  if (!report.ok()) return Fail(report.status());
  if (request.json) {
    PrintJson({{"stored_bytes", report->stored_bytes}, {"sent_bytes", report->sent_bytes}});
  } else {
    const SnapshotUrl url = SnapshotUrl::Parse(request.url).value_or(SnapshotUrl());
    fmt::print("{} is in {}; it has {}, and {} was sent\n", kvmcore::Quote(url.name),
               kvmcore::Quote(url.store), FormatSize(report->stored_bytes),
               FormatSize(report->sent_bytes));
  }
  return kSuccess;
}

int PullSnapshot(const StoreRequest& request) {
  const absl::Status status =
      InStoreOf(request.url, request.local.store, [&](const auto& store, const auto& name) {
        ProgressLine line("pulling");
        return store.Pull(name, request.local.files(), std::ref(line));
      });
  return status.ok() ? kSuccess : Fail(status);
}

int RemoveSnapshot(const StoreRequest& request) {
  const absl::Status status =
      InStoreOf(request.url, request.local.store,
                [](const auto& store, const auto& name) { return store.Remove(name); });
  return status.ok() ? kSuccess : Fail(status);
}

int ListSnapshots(const StoreRequest& request) {
  const absl::StatusOr<SnapshotStore> store = OpenStore(request.url, request.local.store);
  if (!store.ok()) return Fail(store.status());
  const absl::StatusOr<std::vector<kvmcore::StoredSnapshot>> snapshots = store->List();
  if (!snapshots.ok()) return Fail(snapshots.status());

  nlohmann::ordered_json all = nlohmann::ordered_json::array();
  for (const kvmcore::StoredSnapshot& snapshot : *snapshots) {
    all.push_back({{"name", snapshot.name},
                   {"id", snapshot.id},
                   {"pushed", DateOf(snapshot)},
                   {"memory_bytes", snapshot.memory_bytes},
                   {"stored_bytes", snapshot.stored_bytes}});
    if (request.json) continue;
    fmt::print("{}{:>13}  {}\n", DateOf(snapshot), FormatSize(snapshot.stored_bytes),
               absl::Utf8SafeCHexEscape(snapshot.name));
  }
  if (request.json) PrintJson(all);
  if (!request.json && snapshots->empty()) {
    fmt::print(stderr, "vmm: there are no snapshots in {}\n", kvmcore::Quote(request.url));
  }
  return kSuccess;
}

int CollectPacks(const StoreRequest& request) {
  const absl::StatusOr<SnapshotStore> store = OpenStore(request.url, request.local.store);
  if (!store.ok()) return Fail(store.status());
  const absl::StatusOr<kvmcore::CollectReport> report = store->Collect();
  if (!report.ok()) return Fail(report.status());
  if (request.json) {
    PrintJson({{"removed_packs", report->removed_packs}, {"kept_packs", report->kept_packs}});
  } else {
    fmt::print("packs: {} removed, {} kept\n", report->removed_packs, report->kept_packs);
  }
  return kSuccess;
}

absl::StatusOr<kvmcore::Snapshot> FetchWhole(const SnapshotName& name) {
  return InStoreOf(name.path, name.store, [](const auto& store, const auto& stored_name) {
    ProgressLine line("fetching");
    return store.Warm(stored_name, std::ref(line));
  });
}

absl::Status VerifyStored(const SnapshotName& name, const kvmcore::Progress& progress) {
  ASSIGN_OR_RETURN(const auto empty_cache,
                   kvmcore::ScratchFolder::Create(std::filesystem::temp_directory_path()));
  SnapshotName uncached = name;
  uncached.store.cache_directory = empty_cache->path();
  uncached.store.cache_size = 0;
  ASSIGN_OR_RETURN(const kvmcore::Snapshot snapshot, uncached.Open());
  return snapshot.Verify(progress);
}

int ShowStoreCache(const kvmcore::StoreOptions& options, bool drop, bool json) {
  const auto cache = kvmcore::store::DiskCache::Open(options);
  if (!cache.ok()) return Fail(cache.status());
  if (drop) cache->MakeRoom(cache->size() + 1);
  if (json) {
    PrintJson({{"directory", cache->path().native()},
               {"size_bytes", cache->size()},
               {"held_bytes", cache->HeldBytes()}});
  } else {
    fmt::print("{} holds {} of at most {}\n", absl::Utf8SafeCHexEscape(cache->path().native()),
               FormatSize(cache->HeldBytes()), FormatSize(cache->size()));
  }
  return kSuccess;
}

}  // namespace vmm
