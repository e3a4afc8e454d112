// GICv3 Interrupt Translation Services (Arm IHI 0069, chapter 5), in userspace. Knows nothing of
// KVM. Thread-safe.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

#include "kvmcore/base/msi.h"
#include "kvmcore/its/lpi_sink.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

// An ITS's registers. Its mappings are saved in the guest's own tables.
struct ItsState {
  bool enabled = false;
  uint64_t cbaser = 0;
  uint64_t cwriter = 0;
  uint64_t creadr = 0;
  std::array<uint64_t, 2> baser = {};  // Of the device table, and of the collection table.

  bool operator==(const ItsState&) const = default;
};

// Counts since the ITS was made.
struct ItsStats {
  uint64_t hits = 0;           // MSIs that the cache translated.
  uint64_t misses = 0;         // MSIs that the cache had no translation for.
  uint64_t drops = 0;          // Misses, and hits that the sink turned away.
  uint64_t invalidations = 0;  // Cached translations that were changed or removed.
  uint64_t commands = 0;
  uint64_t command_errors = 0;  // Those of `commands` that were skipped.
};

// One ITS of an `ItsGroup`.
class Its {
 public:
  static constexpr uint64_t kWindowSize = 0x20000;      // Of its frame, on a bus.
  static constexpr uint64_t kDoorbellOffset = 0x10040;  // GITS_TRANSLATER

  virtual ~Its() = default;

  // A vCPU's 4- or 8-byte access to the frame. Any other reads as zero and writes nothing.
  // Commands run inside these calls, so hold no view of the memory and no lock that MSIs need.
  virtual void Read(uint64_t offset, std::span<std::byte> data) = 0;
  virtual void Write(uint64_t offset, std::span<const std::byte> data) = 0;

  // Writes the mappings into the guest's tables, in KVM's layout revision 0. Save memory
  // afterwards.
  virtual absl::StatusOr<ItsState> Save() = 0;
  // After memory and the sink are restored, and the group's other ITSes are reset or restored. Bad
  // state or tables leave this one reset.
  virtual absl::Status Restore(const ItsState& state) = 0;
  // Disables it, and forgets its tables and mappings.
  virtual void Reset() = 0;

  virtual ItsStats stats() const = 0;
};

// A machine's ITSes, which share its LPIs.
class ItsGroup {
 public:
  // One ITS for each of up to 16 frame addresses, which are aligned to 64 KiB. `memory` and `sink`
  // must outlive the group.
  static absl::StatusOr<std::unique_ptr<ItsGroup>> Create(GuestMemory& memory, LpiSink& sink,
                                                          std::span<const GuestAddress> frames);
  virtual ~ItsGroup() = default;

  // In the order of `frames`.
  virtual Its& its(size_t index) = 0;

  // Translates and delivers, with no lock and no allocation.
  virtual Delivery Signal(Msi msi) = 0;

  // For the sink. Once turning LPIs off returns, no ITS signals that target. They begin as on.
  virtual void SetLpisEnabled(uint32_t target, bool enabled) = 0;
};

}  // namespace kvmcore
