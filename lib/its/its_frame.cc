#include "its/its_frame.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "its/saved_tables.h"

namespace kvmcore {
namespace {

constexpr uint64_t kCtlr = 0x0000;  // With GITS_IIDR above it.
constexpr uint64_t kTyper = 0x0008;
constexpr uint64_t kCbaser = 0x0080;
constexpr uint64_t kCwriter = 0x0088;
constexpr uint64_t kCreadr = 0x0090;
constexpr uint64_t kBaser0 = 0x0100;
constexpr uint64_t kBaser1 = 0x0108;
constexpr uint64_t kPidr2 = 0xffe8;

constexpr uint64_t kEnabled = 1;
constexpr uint64_t kQuiescent = Mask(31, 31);
constexpr uint64_t kIidr = 0x43b;  // Arm's architecture, and table layout revision 0.
// Physical LPIs, 8-byte ITT entries, 16-bit EventIDs and DeviceIDs, targets by processor number.
constexpr uint64_t kTyperValue = 1 | 7 << 4 | 15 << 8 | 15 << 13;
constexpr uint64_t kGicV3 = 0x3b;

constexpr uint64_t kQueueOffset = Mask(19, 5);
constexpr uint64_t kStalled = 1;  // In GITS_CREADR.
constexpr uint64_t kRetry = 1;    // In GITS_CWRITER.

// Cacheability and shareability are kept as written, and mean nothing to us.
constexpr uint64_t kAttributes = Mask(61, 59) | Mask(55, 53) | Mask(11, 10);
constexpr uint64_t kCbaserWritable = kValid | kAttributes | Mask(51, 12) | Mask(7, 0);
constexpr uint64_t kPages64K = 2 << 8;

// Only the device table may have two levels, as in KVM's layout.
constexpr uint64_t Baser(size_t index, uint64_t written) {
  const uint64_t type = index == 0 ? 1 : 4;
  const uint64_t writable =
      kValid | kAttributes | Mask(47, 12) | Mask(9, 0) | (index == 0 ? GuestTable::kIndirect : 0);
  return (written & writable) | type << 56 | (kEntrySize - 1) << 48;
}

constexpr uint64_t QueueSize(uint64_t cbaser) { return (Field(cbaser, 7, 0) + 1) * 4_KiB; }

// Enough for a full queue of mappings, 128 grace periods or three passes over every LPI. What is
// left goes on at the guest's next poll of GITS_CREADR.
constexpr uint64_t kWorkPerAccess = 1 << 17;

bool IsWordAccess(uint64_t offset, size_t size) {
  return (size == 4 || size == 8) && offset % size == 0;
}

absl::Status Validate(const ItsState& state) {
  if ((state.cbaser & ~kCbaserWritable) || (state.cwriter & ~kQueueOffset) ||
      (state.creadr & ~(kQueueOffset | kStalled)) || state.baser[0] != Baser(0, state.baser[0]) ||
      state.baser[1] != Baser(1, state.baser[1])) {
    return InvalidArgument("saved ITS registers have reserved or fixed bits wrong");
  }
  if (std::max(state.cwriter, state.creadr) >= QueueSize(state.cbaser)) {
    return InvalidArgument("saved ITS queue pointers lie outside the queue");
  }
  return absl::OkStatus();
}

}  // namespace

void ItsFrame::Read(uint64_t offset, std::span<std::byte> data) {
  std::ranges::fill(data, std::byte{0});
  if (!IsWordAccess(offset, data.size())) return;
  const MutexLock lock(space_.mutex);
  if (offset == kCreadr) RunCommands();
  const uint64_t word = ReadWord(AlignDown(offset, 8));
  std::ranges::copy(BytesOf(word).subspan(offset % 8, data.size()), data.begin());
}

void ItsFrame::Write(uint64_t offset, std::span<const std::byte> data) {
  if (!IsWordAccess(offset, data.size())) return;
  const MutexLock lock(space_.mutex);
  uint64_t word = ReadWord(AlignDown(offset, 8));
  std::ranges::copy(data, &WritableBytesOf(word)[offset % 8]);
  WriteWord(AlignDown(offset, 8), word);
}

uint64_t ItsFrame::ReadWord(uint64_t offset) const {
  switch (offset) {
    case kCtlr:
      return kIidr << 32 | (registers_.enabled ? kEnabled : kQuiescent);
    case kTyper:
      return kTyperValue;
    case kCbaser:
      return registers_.cbaser;
    case kCwriter:
      return registers_.cwriter;
    case kCreadr:
      return registers_.creadr;
    case kBaser0:
    case kBaser1:
      return registers_.baser[(offset - kBaser0) / 8];
    case kPidr2:
      return kGicV3;
    default:
      return 0;
  }
}

// A vCPU's write to GITS_TRANSLATER has no DeviceID, and is ignored with the rest.
void ItsFrame::WriteWord(uint64_t offset, uint64_t value) {
  if (offset == kCtlr) {
    SetEnabled((value & kEnabled) != 0);
    RunCommands();
  } else if (offset == kCwriter && (value & kQueueOffset) < QueueSize(registers_.cbaser)) {
    registers_.cwriter = value & kQueueOffset;
    if (value & kRetry) registers_.creadr &= ~kStalled;
    RunCommands();
  } else if (offset == kCbaser && !registers_.enabled) {
    registers_.cbaser = value & kCbaserWritable;
    registers_.creadr = 0;
    if (registers_.cwriter >= QueueSize(registers_.cbaser)) registers_.cwriter = 0;
  } else if ((offset == kBaser0 || offset == kBaser1) && !registers_.enabled) {
    WriteBaser((offset - kBaser0) / 8, value);
  }
}

// Mappings belong to their tables, and go when those are taken away or replaced.
void ItsFrame::WriteBaser(size_t index, uint64_t value) {
  const uint64_t baser = Baser(index, value);
  if (((std::exchange(registers_.baser[index], baser) ^ baser) & ~kAttributes) == 0) return;
  mappings_.UnmapAllDevices();  // Their events name collections.
  if (index == 1) mappings_.UnmapAllCollections();
  space_.sink.EndBatch();
}

void ItsFrame::SetEnabled(bool enabled) {
  registers_.enabled = enabled;
  mappings_.cache().SetEnabled(enabled);
  mappings_.cache().Settle();
}

void ItsFrame::RunCommands() {
  uint64_t& creadr = registers_.creadr;
  if (!registers_.enabled || !(registers_.cbaser & kValid) || (creadr & kStalled) ||
      creadr == registers_.cwriter)
    return;
  const GuestAddress queue(registers_.cbaser & Mask(51, 12));
  const ItsParts parts = Parts();
  const uint64_t work_before = mappings_.work();
  for (uint64_t cost = 0;
       creadr != registers_.cwriter && cost + mappings_.work() - work_before < kWorkPerAccess;) {
    Command command{};
    if (!space_.memory.Read(queue + creadr, WritableBytesOf(command)).ok()) {
      creadr |= kStalled;
      break;
    }
    ++command_stats_.commands;
    if (!Execute(command, parts)) ++command_stats_.command_errors;
    cost += CostOf(command);
    creadr = (creadr + sizeof(Command)) % QueueSize(registers_.cbaser);
  }
  space_.sink.EndBatch();
}

absl::StatusOr<ItsState> ItsFrame::Save() {
  const MutexLock lock(space_.mutex);
  RETURN_IF_ERROR(SaveTables(Parts()));
  return registers_;
}

absl::Status ItsFrame::Restore(const ItsState& state) {
  const MutexLock lock(space_.mutex);
  ResetLocked();
  absl::Status status = Validate(state);
  if (status.ok()) {
    registers_ = state;
    status = RestoreTables(Parts());
  }
  if (!status.ok()) ResetLocked();
  space_.sink.EndBatch();
  SetEnabled(registers_.enabled);
  return status;
}

void ItsFrame::Reset() {
  const MutexLock lock(space_.mutex);
  ResetLocked();
  space_.sink.EndBatch();
}

void ItsFrame::ResetLocked() {
  SetEnabled(false);
  mappings_.UnmapAllDevices();
  mappings_.UnmapAllCollections();
  registers_ = {.baser = {Baser(0, kPages64K), Baser(1, kPages64K)}};
}

ItsStats ItsFrame::stats() const {
  const MutexLock lock(space_.mutex);
  ItsStats stats = command_stats_;
  mappings_.cache().AddStats(stats);
  return stats;
}

ItsParts ItsFrame::Parts() {
  return {space_,
          mappings_,
          {space_.memory, registers_.baser[0]},
          {space_.memory, registers_.baser[1]}};
}

}  // namespace kvmcore
