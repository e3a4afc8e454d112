#include "snapshot_name.h"

#include "base/status.h"
#include "flags.h"
#include "store/courier.h"
#include "store/open_store.h"

namespace vmm {

using kvmcore::Snapshot;

bool SnapshotName::is_stored() const { return IsUrl(path.native()); }

absl::StatusOr<Snapshot> SnapshotName::Open() const {
  if (!is_stored()) return Snapshot::Open(files());
  ASSIGN_OR_RETURN(const SnapshotUrl url, SnapshotUrl::Parse(path.native()));
  ASSIGN_OR_RETURN(const kvmcore::SnapshotStore opened, OpenStore(url.store, store));
  return opened.Open(url.name);
}

absl::StatusOr<SnapshotName::Opener> SnapshotName::PrepareForGuest(
    bool eager, kvmcore::ControlOptions& options) const {
  if (!is_stored()) {
    AllowNamedFile(path, options);
    AllowNamedFile(memory_file, options);
    return [files = files()](const auto& /*host*/) { return Snapshot::Open(files); };
  }

  ASSIGN_OR_RETURN(const SnapshotUrl url, SnapshotUrl::Parse(path.native()));
  ASSIGN_OR_RETURN(const auto courier,
                   Courier::Start({.url = url, .options = store, .eager = eager}));
  options.on_stop = [courier, first = options.on_stop] {
    if (first) first();
    courier->HangUp();
  };
  return [courier](const kvmcore::MachineConfig& host) { return courier->Await(host.on_warning); };
}

}  // namespace vmm
