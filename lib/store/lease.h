// How those who use packs and those who remove them keep out of each other's way, with no lock.
//
// Each writes a lease that names packs, and only then reads the other kind. So of any two, at least
// one sees the other. A collector spares the packs that are kept, and a push avoids those that are
// condemned. A lease that is not renewed ends, so a kill blocks nothing for good.
#pragma once

#include <set>
#include <thread>

#include "base/mutex.h"
#include "store/patient_store.h"

namespace kvmcore::store {

enum class LeaseKind : uint8_t { kKeep, kCondemn };

// Thread-safe.
class Lease {
 public:
  static absl::StatusOr<std::unique_ptr<Lease>> Take(const PatientStore& store, LeaseKind kind,
                                                     std::span<const std::string> packs);
  // Gives it up, even if the store's user has been cancelled.
  ~Lease();

  // One that keeps also covers the packs that are written under its id.
  const std::string& id() const { return id_; }
  const std::string& key() const { return key_; }
  // Fails if others may have seen it as ended, as after the host has slept.
  absl::Status CheckHeld() const;

 private:
  using Clock = std::chrono::system_clock;  // It goes on while the host sleeps.

  Lease(PatientStore store, std::string id, LeaseKind kind, std::span<const std::string> packs);

  absl::Status Write(const PatientStore& store);

  const PatientStore store_;
  const std::string id_;
  const std::string key_;
  const std::string text_;
  mutable Mutex mutex_;
  Clock::time_point renewed_ ABSL_GUARDED_BY(mutex_) = Clock::now();
  bool has_lapsed_ ABSL_GUARDED_BY(mutex_) = false;
  std::jthread renewer_;
};

// What the leases of one kind say together.
struct LeasedPacks {
  bool Covers(const std::string& pack) const;

  std::set<std::string> packs;
  std::set<std::string> writers;
};

// All leases at one moment, by the store's own clock, which the date of ours tells.
class Leases {
 public:
  static absl::StatusOr<Leases> List(const PatientStore& store, const Lease& ours);

  bool HasEnded(const ObjectInfo& object) const;
  absl::StatusOr<LeasedPacks> Read(const PatientStore& store, LeaseKind kind) const;
  const std::vector<ObjectInfo>& all() const { return all_; }

 private:
  std::vector<ObjectInfo> all_;
  std::chrono::system_clock::time_point now_;
};

// Those of the packs that `ours` has come too late to keep.
absl::StatusOr<std::set<std::string>> FindLostPacks(const PatientStore& store, const Lease& ours,
                                                    std::span<const std::string> packs);

}  // namespace kvmcore::store
