// What a migration's source says of its guest. Nothing of the source's host is in it.
#pragma once

#include "machine/saved_state.h"
#include "snapshot/format.h"

namespace kvmcore {

struct OfferedDisk {
  HeldDisk record;  // Its base is the image that the target must have too.
  bool travels = false;
  bool builds_on_snapshot = false;  // Only what differs from the target's snapshot is sent.
  bool is_lasting = false;          // The guest's writes outlast its run.
};

// Before any memory moves.
struct Offer {
  // The result is checked only for its structure.
  static absl::StatusOr<Offer> Decode(const std::string& bytes);
  std::string Encode() const;

  // `host`, with the guest's sizes and devices. Each device is lent what `host` has for the one in
  // its place.
  absl::StatusOr<MachineConfig> ConfigOn(MachineConfig host) const;

  SavedState state;  // Of an early instant, for the target to check.
  snapshot::Id generation = {};
  bool may_post_copy = false;
  bool builds_on_snapshot = false;      // As for a disk, but of the memory.
  std::vector<OfferedDisk> disks = {};  // All of the machine's.
};

// Once the guest stands still.
struct Farewell {
  static absl::StatusOr<Farewell> Decode(const std::string& bytes);
  std::string Encode() const;

  SavedState state;
  bool is_paused = false;
};

}  // namespace kvmcore
