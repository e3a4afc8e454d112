// An object store whose calls outlast its faults: they are repeated until a deadline, and the
// operator is told meanwhile. A copy shares what has been learnt of the store. Thread-safe.
#pragma once

#include <set>

#include <absl/functional/function_ref.h>

#include "kvmcore/store/snapshot_store.h"

namespace kvmcore::store {

class PatientStore {
 public:
  PatientStore(std::shared_ptr<ObjectStore> objects, const StoreOptions& options);

  PatientStore CancelledBy(std::stop_token cancel) const;
  // For what can be done without: it gives up after a second, and tells nobody.
  PatientStore Impatient() const;

  const std::string& location() const;
  void Warn(const absl::Status& warning) const;

  // As `ObjectStore`'s. `check` may refuse the bytes, and they are then fetched again a few times.
  using Check = absl::FunctionRef<absl::Status(std::string_view)>;
  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size) const;
  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size,
                                  Check check) const;
  absl::Status Put(const std::string& key, std::string_view bytes) const;
  absl::Status Delete(const std::string& key) const;
  // It leaves out what is in deeper folders, which another store may have there.
  absl::StatusOr<std::vector<ObjectInfo>> List(const std::string& folder) const;
  // For keys that were listed, and then not found. Nothing may be collected on a false word of
  // that.
  absl::Status CheckGone(const std::string& folder, const std::set<std::string>& keys) const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Shared;

  absl::Status Persist(absl::FunctionRef<absl::Status(Clock::time_point give_up)> attempt) const;
  absl::StatusOr<std::string> GetOnce(const std::string& key, uint64_t offset, uint64_t size,
                                      Clock::time_point give_up) const;
  void NoteOutage(const absl::Status& why) const;
  void NoteAnswer() const;

  std::shared_ptr<Shared> shared_;
  std::chrono::milliseconds deadline_;
  std::stop_token cancel_;
  bool tells_of_outages_ = true;
};

}  // namespace kvmcore::store
