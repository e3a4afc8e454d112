// Holds a lease for a guest, which starts without waiting for that. Thread-compatible.
#pragma once

#include "store/known_name.h"
#include "store/lease.h"

namespace kvmcore::store {

class PackKeeper {
 public:
  // The last two outlive this.
  PackKeeper(const PatientStore& store, const DiskCache& cache, const KnownName& name);
  ~PackKeeper();

 private:
  void Keep(const std::stop_token& stop);
  absl::Status CheckNotTooLate(const PatientStore& store) const;

  std::stop_source cancel_;
  const PatientStore store_;
  const DiskCache& cache_;
  const KnownName& name_;
  absl::StatusOr<std::unique_ptr<Lease>> lease_;
  absl::StatusOr<std::jthread> thread_;
};

}  // namespace kvmcore::store
