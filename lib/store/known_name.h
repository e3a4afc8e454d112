// What the cache on disk remembers of a name in a store: the manifest that it last stood for.
// Thread-safe.
#pragma once

#include <optional>

#include "store/disk_cache.h"
#include "store/manifest.h"
#include "store/patient_store.h"

namespace kvmcore::store {

class KnownName {
 public:
  // For so long, a restore does not ask the store whether the name has been pushed again.
  static constexpr std::chrono::seconds kFreshTime{30};

  // Nothing if the cache lacks it, or it is damaged.
  static std::optional<KnownName> Recall(const DiskCache& cache, const PatientStore& store,
                                         const std::string& key);
  // It gives all of the manifest in `whole`, since it has that at hand.
  static absl::StatusOr<KnownName> Fetch(const DiskCache& cache, const PatientStore& store,
                                         const std::string& key, Manifest& whole);
  static void Forget(const DiskCache& cache, const PatientStore& store, const std::string& key);

  // The manifest without its table, which a clone that finds all in the page cache never needs.
  const Manifest& outline() const { return outline_; }
  absl::StatusOr<Manifest> ReadWhole(const PatientStore& store) const;
  // The group in the cache of each layer. They are worked out here, and never taken from the store,
  // or one manifest could put its chunks in the layer of another.
  const std::vector<std::string>& groups() const { return groups_; }

  const std::string& key() const { return key_; }
  void Favour(const DiskCache& cache, const PatientStore& store) const;

  bool is_fresh() const;
  // Asks the store whether it still stands for this manifest, and if so makes it fresh.
  absl::StatusOr<bool> Confirm(const PatientStore& store) const;

 private:
  explicit KnownName(std::string key) : key_(std::move(key)) {}

  // Up to so many bytes of the manifest.
  std::string ReadManifest(uint64_t most) const;

  std::string key_;
  Fd file_;
  uint64_t manifest_start_ = 0;
  std::string header_;  // The manifest's.
  Manifest outline_;
  std::vector<std::string> groups_;
};

}  // namespace kvmcore::store
