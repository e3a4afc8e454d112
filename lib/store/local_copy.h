// A stored snapshot that is in use on this host: its files in the cache on disk, and all that fills
// them. Thread-safe.
#pragma once

#include "store/fetcher.h"
#include "store/known_name.h"
#include "store/pack_keeper.h"

namespace kvmcore::store {

class LocalCopy final : public ChunkSource {
 public:
  enum class Purpose : uint8_t {
    kRestore,  // Only this takes the cache's word for what a name stands for.
    kWarm,
    kPull,  // This adds no chunks to the cache.
  };

  static absl::StatusOr<std::shared_ptr<LocalCopy>> Open(std::shared_ptr<ObjectStore> objects,
                                                         const StoreOptions& options,
                                                         const std::string& name, Purpose purpose);
  ~LocalCopy() override { stop_.request_stop(); }

  const Manifest& outline() const { return known_.outline(); }
  absl::StatusOr<StandIns> OpenStandIns();

  // Puts the images from that one on in the cache on disk, whole, or fails.
  absl::Status FetchImages(uint32_t first, const Progress& progress);

  // The caller may be another process, and is not trusted.
  absl::Status Read(uint32_t layer, uint32_t chunk, std::span<std::byte> stored) override;
  void Advise(uint32_t layer, uint32_t first, uint32_t last) override;

 private:
  // What it takes to fetch chunks. It is made when the first is missed.
  struct Fetching {
    Fetching(const LocalCopy& copy, Manifest whole);

    const Manifest manifest;
    KeptChunks kept;
    Fetcher fetcher;
  };

  LocalCopy(const PatientStore& store, const std::stop_token& cancel, DiskCache cache,
            KnownName known)
      : store_(store.CancelledBy(stop_.get_token())),
        cache_(std::move(cache)),
        known_(std::move(known)),
        on_cancel_(cancel, [this] { stop_.request_stop(); }) {}

  absl::Status HoldLayers();
  absl::StatusOr<Fetching*> BeginFetching(std::optional<Manifest> whole = {});

  std::stop_source stop_;
  const PatientStore store_;
  const DiskCache cache_;
  const KnownName known_;
  const std::stop_callback<std::function<void()>> on_cancel_;
  std::vector<LocalLayer> layers_;
  std::unique_ptr<PackKeeper> keeper_;
  Mutex mutex_;
  std::unique_ptr<Fetching> fetching_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::store
