// `vmm restore` and `vmm fork`, and the commands of `vmm snapshot`, each of which returns the exit
// status.
#pragma once

#include <filesystem>

#include "commands.h"
#include "snapshot_name.h"

namespace vmm {

// The disks, networks and vsock socket in `control.config()` take the places of the saved ones.
absl::Status StartSavedGuest(const SnapshotName::Opener& open, bool eager,
                             kvmcore::Control& control);

// The same, for a fork of the guest whose API is at `parent`.
absl::Status StartChild(const std::filesystem::path& parent, kvmcore::Control& control);

int ShowSnapshot(const SnapshotName& name, bool json);
int VerifySnapshot(const SnapshotName& name, bool json);
int MergeSnapshot(const SnapshotName& name, const SnapshotName& to, kvmcore::MemoryFormat format);

struct DiskExport {
  std::filesystem::path file;
  std::string id;              // May be empty if the snapshot holds only one disk.
  std::filesystem::path base;  // Empty if it is where it was.
};
int ExportDisk(const SnapshotName& name, const DiskExport& what);

}  // namespace vmm
