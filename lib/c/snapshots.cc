#include "c/snapshots.h"

#include "base/scratch_folder.h"
#include "c/boundary.h"
#include "c/settings.h"
#include "store/url.h"

namespace kvmcore::c {
namespace {

absl::StatusOr<SnapshotStore> OpenStore(const std::string& url, const StoreOptions& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<ObjectStore> objects, OpenObjectStore(url));
  return SnapshotStore(std::move(objects), options);
}

struct PlaceInAStore {
  static absl::StatusOr<PlaceInAStore> Of(const std::string& url, const StoreOptions& options) {
    ASSIGN_OR_RETURN(store::SnapshotUrl parsed, store::SnapshotUrl::Parse(url));
    ASSIGN_OR_RETURN(SnapshotStore opened, OpenStore(parsed.store, options));
    return PlaceInAStore{.store = std::move(opened), .name = std::move(parsed.name)};
  }

  SnapshotStore store;
  std::string name;
};

// As `Call`, for a function whose only options are a store's.
kvmcore_error* CallOnAStore(const char* function, std::initializer_list<Needed> needed,
                            const kvmcore_options* options,
                            absl::FunctionRef<absl::Status(const StoreOptions&)> work) {
  return Call(function, needed, options, [&]() -> absl::Status {
    OptionReader reader(options);
    const StoreOptions store = ReadStoreOptions(reader);
    RETURN_IF_ERROR(reader.Finish());
    return work(store);
  });
}

}  // namespace

absl::StatusOr<Snapshot> OpenSnapshot(const std::string& name, const StoreOptions& options,
                                      bool whole) {
  if (name.empty()) return InvalidArgument("the snapshot's name is empty");
  if (!store::IsUrl(name))
    return Snapshot::Open(SnapshotFiles::In(std::filesystem::absolute(name)));
  ASSIGN_OR_RETURN(const PlaceInAStore place, PlaceInAStore::Of(name, options));
  return whole ? place.store.Warm(place.name) : place.store.Open(place.name);
}

absl::StatusOr<SnapshotFiles> FilesToWriteIn(const std::string& directory) {
  if (directory.empty() || store::IsUrl(directory)) {
    return InvalidArgument("{} is not a directory's name", Quote(directory));
  }
  return SnapshotFiles::In(directory);
}

extern "C" {

kvmcore_error* kvmcore_snapshot_verify(const char* snapshot, const kvmcore_options* options) {
  return CallOnAStore(__func__, {snapshot}, options, [&](StoreOptions store) -> absl::Status {
    // So that every chunk comes from the store.
    ASSIGN_OR_RETURN(const auto no_cache,
                     ScratchFolder::Create(std::filesystem::temp_directory_path()));
    store.cache_directory = no_cache->path();
    store.cache_size = 0;
    ASSIGN_OR_RETURN(const Snapshot opened, OpenSnapshot(snapshot, store));
    return opened.Verify();
  });
}

kvmcore_error* kvmcore_snapshot_push(const char* snapshot, const char* url,
                                     const kvmcore_options* options) {
  return CallOnAStore(__func__, {snapshot, url}, options,
                      [&](const StoreOptions& store) -> absl::Status {
                        ASSIGN_OR_RETURN(const PlaceInAStore place, PlaceInAStore::Of(url, store));
                        ASSIGN_OR_RETURN(const Snapshot opened, OpenSnapshot(snapshot, store));
                        return place.store.Push(opened, place.name).status();
                      });
}

kvmcore_error* kvmcore_snapshot_pull(const char* url, const char* directory,
                                     const kvmcore_options* options) {
  return CallOnAStore(__func__, {url, directory}, options,
                      [&](const StoreOptions& store) -> absl::Status {
                        ASSIGN_OR_RETURN(const PlaceInAStore place, PlaceInAStore::Of(url, store));
                        ASSIGN_OR_RETURN(const SnapshotFiles files, FilesToWriteIn(directory));
                        return place.store.Pull(place.name, files);
                      });
}

kvmcore_error* kvmcore_snapshot_remove(const char* url, const kvmcore_options* options) {
  return CallOnAStore(__func__, {url}, options, [&](const StoreOptions& store) -> absl::Status {
    ASSIGN_OR_RETURN(const PlaceInAStore place, PlaceInAStore::Of(url, store));
    return place.store.Remove(place.name);
  });
}

kvmcore_error* kvmcore_store_list(const char* url, const kvmcore_options* options,
                                  kvmcore_bytes* lines) {
  return CallOnAStore(
      __func__, {url, lines}, options, [&](const StoreOptions& store) -> absl::Status {
        ASSIGN_OR_RETURN(const SnapshotStore opened, OpenStore(url, store));
        ASSIGN_OR_RETURN(const std::vector<StoredSnapshot> snapshots, opened.List());
        std::string names;
        for (const StoredSnapshot& snapshot : snapshots) names += snapshot.name + '\n';
        *lines = BytesOf(names);
        return absl::OkStatus();
      });
}

kvmcore_error* kvmcore_store_collect(const char* url, const kvmcore_options* options) {
  return CallOnAStore(__func__, {url}, options, [&](const StoreOptions& store) -> absl::Status {
    ASSIGN_OR_RETURN(const SnapshotStore opened, OpenStore(url, store));
    return opened.Collect().status();
  });
}

}  // extern "C"
}  // namespace kvmcore::c
