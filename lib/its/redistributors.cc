// LPI configuration and pending tables are as in IHI 0069, section 5.1.
#include "kvmcore/its/redistributors.h"

#include <algorithm>

#include "base/status.h"
#include "its/fields.h"
#include "its/guest_table.h"
#include "its/pending_lpis.h"
#include "kvmcore/its/its.h"

namespace kvmcore {
namespace {

constexpr uint32_t kMaxRedistributors = 4096;
constexpr uint64_t kPendingTableZero = Mask(62, 62);  // GICR_PENDBASER.PTZ

size_t WordOf(Lpi lpi) { return (lpi.intid - kFirstLpi) / 64; }
uint64_t BitOf(Lpi lpi) { return uint64_t{1} << (lpi.intid % 64); }

// As many as GICR_PROPBASER.IDbits gives the tables room for.
uint32_t LpisIn(const RedistributorState& state) {
  return std::clamp<uint64_t>(uint64_t{2} << Field(state.propbaser, 4, 0), kFirstLpi,
                              kFirstLpi + kLpiCount) -
         kFirstLpi;
}
GuestRange PropertyTable(const RedistributorState& state) {
  return {GuestAddress(state.propbaser & Mask(51, 12)), LpisIn(state)};
}
// Past its first KiB, which belongs to no LPI.
GuestRange PendingTable(const RedistributorState& state) {
  return {GuestAddress(state.pendbaser & Mask(51, 16)) + kFirstLpi / 8, LpisIn(state) / 8};
}

class SoftwareRedistributors final : public Redistributors {
 public:
  SoftwareRedistributors(GuestMemory& memory, uint32_t count) : memory_(memory), targets_(count) {}

  uint32_t target_count() const override { return targets_.size(); }

  Delivery Signal(Lpi lpi) override {
    Target& target = targets_[lpi.target];
    if (lpi.intid - kFirstLpi >= target.lpi_count) return Delivery::kDropped;
    return target.pending.Set(WordOf(lpi), BitOf(lpi)) != 0 ? Delivery::kMerged
                                                            : Delivery::kPending;
  }

  void Map(Lpi lpi) override { Invalidate(lpi); }
  void Clear(Lpi lpi) override { TakeBits(lpi.target, WordOf(lpi), BitOf(lpi)); }
  void MovePending(Lpi lpi, uint32_t to) override {
    MoveBits(lpi.target, to, WordOf(lpi), BitOf(lpi));
  }
  void MoveAllPending(uint32_t from, uint32_t to) override {
    InvalidateAll(to);
    for (size_t word = 0; word < PendingLpis::kWords; ++word)
      MoveBits(from, to, word, ~uint64_t{0});
  }
  void Invalidate(Lpi lpi) override { ReadProperties(lpi.target, lpi.intid - kFirstLpi, 1); }
  void InvalidateAll(uint32_t target) override { ReadProperties(target, 0, kLpiCount); }

  void Attach(ItsGroup* group) override {
    const MutexLock lock(control_);
    group_ = group;
    for (uint32_t target = 0; target < target_count(); ++target)
      Tell(target, StateOf(target).lpis_enabled);
  }

  absl::Status EnableLpis(uint32_t target, uint64_t propbaser, uint64_t pendbaser) override {
    const MutexLock lock(control_);
    if (StateOf(target).lpis_enabled) return absl::OkStatus();  // The registers are frozen.
    return TurnOn(target, {true, propbaser, pendbaser});
  }

  absl::Status DisableLpis(uint32_t target) override {
    const MutexLock lock(control_);
    return WritePendingTable(TurnOff(target));
  }

  std::optional<uint32_t> Acknowledge(uint32_t target, uint8_t priority_mask) override {
    const std::optional<uint32_t> index = targets_[target].pending.Take(priority_mask);
    return index ? std::optional(kFirstLpi + *index) : std::nullopt;
  }
  void Wait(uint32_t target) override { targets_[target].pending.Wait(); }
  void Wake(uint32_t target) override { targets_[target].pending.Wake(); }

  absl::StatusOr<std::vector<RedistributorState>> Save() override {
    const MutexLock lock(control_);
    std::vector<RedistributorState> states;
    for (uint32_t target = 0; target < target_count(); ++target) {
      RETURN_IF_ERROR(WritePendingTable(CopyPending(targets_[target], /*turn_off=*/false)));
      states.push_back(StateOf(target));
    }
    return states;
  }

  absl::Status Restore(std::span<const RedistributorState> states) override {
    const MutexLock lock(control_);
    TurnAllOff();
    if (states.size() != target_count()) {
      return InvalidArgument("the state is of {} redistributors, not {}", states.size(),
                             target_count());
    }
    absl::Status status;
    for (uint32_t target = 0; target < target_count() && status.ok(); ++target) {
      if (states[target].lpis_enabled) status = TurnOn(target, states[target]);
    }
    if (!status.ok()) TurnAllOff();
    return status;
  }

 private:
  struct Target {
    std::atomic<uint32_t> lpi_count = 0;  // Zero while LPIs are off.
    Mutex mutex;
    RedistributorState state ABSL_GUARDED_BY(mutex);
    PendingLpis pending;
  };

  // A pending table's place, and what belongs in it.
  struct Pending {
    GuestAddress table;
    std::vector<uint64_t> words;
  };

  RedistributorState StateOf(uint32_t index) {
    Target& target = targets_[index];
    const MutexLock lock(target.mutex);
    return target.state;
  }
  void SetState(uint32_t index, const RedistributorState& state) {
    Target& target = targets_[index];
    const MutexLock lock(target.mutex);
    target.state = state;
    target.lpi_count = LpisIn(state);
  }
  void Tell(uint32_t target, bool enabled) ABSL_EXCLUSIVE_LOCKS_REQUIRED(control_) {
    if (group_) group_->SetLpisEnabled(target, enabled);
  }

  absl::Status TurnOn(uint32_t target, RedistributorState state)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(control_) {
    const GuestRange table = PendingTable(state);
    if (!IsWritable(memory_, table) || !IsWritable(memory_, PropertyTable(state))) {
      return OutOfRange("redistributor {} has an LPI table outside RAM", target);
    }
    std::vector<uint64_t> words(table.size / 8);
    if (!(state.pendbaser & kPendingTableZero)) {
      RETURN_IF_ERROR(memory_.Read(table.start, std::as_writable_bytes(std::span(words))));
    }
    state.pendbaser &= ~kPendingTableZero;  // It is write-only, and will not hold for a restore.
    SetState(target, state);
    InvalidateAll(target);
    for (size_t word = 0; word < words.size(); ++word)
      targets_[target].pending.Set(word, words[word]);
    Tell(target, true);
    return absl::OkStatus();
  }

  // Under the target's lock, so that a command moves an LPI either before the copy or not at all.
  static Pending CopyPending(Target& target, bool turn_off) {
    const MutexLock lock(target.mutex);
    const GuestRange table = PendingTable(target.state);
    Pending copy = {table.start, std::vector<uint64_t>(table.size / 8)};
    for (size_t word = 0; word < copy.words.size(); ++word) {
      copy.words[word] =
          turn_off ? target.pending.Clear(word, ~uint64_t{0}) : target.pending.Get(word);
    }
    if (turn_off) {
      target.state = {};
      target.lpi_count = 0;
    }
    return copy;
  }

  Pending TurnOff(uint32_t target) ABSL_EXCLUSIVE_LOCKS_REQUIRED(control_) {
    Tell(target, false);  // No MSI lands after this.
    return CopyPending(targets_[target], /*turn_off=*/true);
  }
  void TurnAllOff() ABSL_EXCLUSIVE_LOCKS_REQUIRED(control_) {
    for (uint32_t target = 0; target < target_count(); ++target) TurnOff(target);
  }

  absl::Status WritePendingTable(const Pending& pending) {
    return memory_.Write(pending.table, std::as_bytes(std::span(pending.words)));
  }

  // What cannot be read counts as disabled.
  void ReadProperties(uint32_t index, uint32_t first, uint32_t count) {
    Target& target = targets_[index];
    const MutexLock lock(target.mutex);
    const GuestRange table = PropertyTable(target.state);
    if (first >= table.size) return;
    std::vector<uint8_t> properties(std::min<uint64_t>(count, table.size - first));
    if (!memory_.Read(table.start + first, std::as_writable_bytes(std::span(properties))).ok()) {
      std::ranges::fill(properties, 0);
    }
    target.pending.Configure(first, properties);
  }

  uint64_t TakeBits(uint32_t from, size_t word, uint64_t bits) {
    const MutexLock lock(targets_[from].mutex);
    return targets_[from].pending.Clear(word, bits);
  }

  // What a target with LPIs off cannot take is lost, as an MSI to it would be.
  void MoveBits(uint32_t from, uint32_t to, size_t word, uint64_t bits) {
    bits = TakeBits(from, word, bits);
    const MutexLock lock(targets_[to].mutex);
    if (word * 64 < targets_[to].lpi_count) targets_[to].pending.Set(word, bits);
  }

  GuestMemory& memory_;
  std::vector<Target> targets_;
  // Taken before the group's lock, which is taken before a target's.
  alignas(kFalseSharingRange) Mutex control_;
  ItsGroup* group_ ABSL_GUARDED_BY(control_) = nullptr;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Redistributors>> Redistributors::Create(GuestMemory& memory,
                                                                       uint32_t count) {
  if (count < 1 || count > kMaxRedistributors) {
    return InvalidArgument("there can be 1 to {} redistributors, not {}", kMaxRedistributors,
                           count);
  }
  return std::make_unique<SoftwareRedistributors>(memory, count);
}

}  // namespace kvmcore
