// The `pacer` guest on each way of backing RAM, with data beside the pages that it keeps writing.
#pragma once

#include "kvmcore/machine/machine.h"
#include "support/cache.h"
#include "support/pacer.h"
#include "support/scribe.h"

namespace kvmcore {

enum class Backing : uint8_t { kFresh, kLimited, kCached, kMapped, kPaged, kRestoredAndLimited };

inline std::string NameOfBacking(const testing::TestParamInfo<Backing>& info) {
  constexpr std::array kNames = {"Fresh",  "Limited", "Cached",
                                 "Mapped", "Paged",   "RestoredAndLimited"};
  return kNames[static_cast<size_t>(info.param)];
}

inline auto EveryBacking() {
  using enum Backing;
  return testing::Values(kFresh, kLimited, kCached, kMapped, kPaged, kRestoredAndLimited);
}

struct BusyGuest {
  static constexpr uint64_t kBusyBytes = 5_MiB;
  static constexpr GuestRange kData = {GuestAddress(16_MiB), 32_MiB};

  explicit BusyGuest(Backing backing = Backing::kFresh) {
    using enum Backing;
    MachineConfig config = {.kernel = GuestPath("pacer"), .memory = 64_MiB};
    if (backing == kLimited) config.memory_limit = 16_MiB;
    machine = Must(Machine::Create(config));
    Must(machine->memory().Write(kData.start, std::as_bytes(std::span(data))));
    Pacer(machine->memory()).KeepWriting(kBusyBytes);
    if (backing != kFresh && backing != kLimited) {
      const MemoryFormat format = backing == kMapped ? MemoryFormat::kRaw : MemoryFormat::kPacked;
      Must(machine->Save(shelf["origin"], {.format = format}));
      MachineConfig host;
      if (backing == kCached) host.cache = cache.options();
      if (backing == kRestoredAndLimited) host.memory_limit = 16_MiB;
      machine = Restore(shelf["origin"], host);
    }
    Must(machine->Start());
    Pacer(machine->memory()).AwaitARound();
  }

  static std::unique_ptr<Machine> Restore(const SnapshotFiles& files,
                                          const MachineConfig& host = {}) {
    const Snapshot snapshot = Must(Snapshot::Open(files));
    return Must(Machine::Restore(snapshot, snapshot.config(host)));
  }

  // Writes to the data, as a device would.
  static void Change(Machine& machine, std::string& data, uint64_t offset,
                     const std::string& bytes) {
    Must(machine.memory().Write(kData.start + offset, std::as_bytes(std::span(bytes))));
    data.replace(offset, bytes.size(), bytes);
  }
  void Change(uint64_t offset, const std::string& bytes) { Change(*machine, data, offset, bytes); }

  // For a machine that stands still.
  static testing::AssertionResult IsWhole(Machine& machine, const std::string& data) {
    const uint64_t stale = Pacer(machine.memory()).CountStalePages();
    if (stale != 0) return testing::AssertionFailure() << stale << " pages are of another instant";
    std::string held(kData.size, '?');
    Must(machine.memory().Read(kData.start, std::as_writable_bytes(std::span(held))));
    if (held == data) return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "the data differs at " << std::ranges::mismatch(held, data).in1 - held.begin();
  }

  // It is whole as it is, and again after it has run.
  static testing::AssertionResult GoesOn(Machine& machine, const std::string& data) {
    machine.Pause();
    if (const testing::AssertionResult whole = IsWhole(machine, data); !whole) return whole;
    if (machine.state() == MachineState::kCreated) Must(machine.Start());
    machine.Resume();
    Pacer(machine.memory()).AwaitARound();
    machine.Pause();
    const testing::AssertionResult whole = IsWhole(machine, data);
    machine.Resume();
    return whole;
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
  std::string data = Scribble(kData.size / 512, 1);
  std::unique_ptr<Machine> machine;
};

}  // namespace kvmcore
