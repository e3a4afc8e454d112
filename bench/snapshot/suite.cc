// Saving and restoring the `toucher` guest, whose memory is full of machine code and data.
#include "harness/suite.h"

#include <fcntl.h>

#include <fmt/core.h>

#include "base/bits.h"
#include "harness/page_cache.h"
#include "harness/stopwatch.h"
#include "harness/warm.h"
#include "kvmcore/base/fd.h"
#include "kvmcore/machine/machine.h"
#include "support/files.h"
#include "support/toucher.h"

namespace kvmcore::bench {
namespace {

constexpr GuestRange kData = {GuestAddress(2_MiB), 2_GiB - 2_MiB};
constexpr uint64_t kWorkingSet = 100_MiB;
constexpr std::array kSizes = {256_MiB, 2_GiB, 16_GiB};

SnapshotFiles Files(const std::string& name) {
  static const ScratchDirectory directory(kDiskDirectory);
  return SnapshotFiles::In(directory.path() / name);
}

// Chunks are compressed one by one, so repeating a program gains nothing.
std::unique_ptr<Machine> StartFilled(uint64_t size) {
  auto machine = Must(Machine::Create({.kernel = GuestPath("toucher"), .memory = size}));
  const std::string program = ReadFile(VmmPath());
  const uint64_t end = std::min(size, kData.end().value());
  for (uint64_t at = kData.start.value(); at < end; at += program.size()) {
    Must(machine->memory().Write(
        GuestAddress(at),
        std::as_bytes(std::span(program)).first(std::min(program.size(), end - at))));
  }
  Must(machine->Start());
  Toucher(machine->memory()).Touch({});
  return machine;
}

// Until the guest has touched `share` bytes, or for none has answered at all. Firecracker by
// default tracks no dirty pages, so the raw file's restore does not. All else is as by default.
double RestoreAndTouch(const SnapshotFiles& files, uint64_t share, RestoreOptions options = {}) {
  options.track_dirty_pages = files.state != Files("raw").state;
  const Stopwatch stopwatch;
  const Snapshot snapshot = Must(Snapshot::Open(files));
  const auto machine = Must(Machine::Restore(snapshot, snapshot.config(), options));
  Toucher toucher(machine->memory());
  toucher.Order(share != 0 ? kData : GuestRange(), share);
  Must(machine->Start());
  while (!toucher.done()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  return stopwatch.Seconds();
}

void Prepare() {
  for (const uint64_t size : kSizes) {
    const auto machine = StartFilled(size);
    Must(machine->Save(Files(FormatSize(size)), {}));
    if (size != 2_GiB) continue;
    Must(machine->Save(Files("packed"), {}));
    Must(machine->Save(Files("raw"), {.format = MemoryFormat::kRaw}));
  }
  RestoreAndTouch(Files("packed"), kWorkingSet, {.record_time = std::chrono::minutes(1)});
}

// The same machine gives both, with 3% of its pages written in between.
void SaveBoth(benchmark::State& state) {
  const auto machine = StartFilled(2_GiB);
  Toucher toucher(machine->memory());
  const auto save = [&](const char* name, bool diff) {
    const Stopwatch stopwatch;
    Must(machine->Save(Files(name), {.diff = diff}));
    state.counters[name] = stopwatch.Seconds();
  };
  Must(machine->Save(Files("first"), {.format = MemoryFormat::kRaw}));  // Turns dirty logging on.
  remove_all(Files("first").state.parent_path());
  WarmFreeMemory(1_GiB);
  for ([[maybe_unused]] auto iteration : state) {
    save("full", false);
    toucher.Touch(kData, AlignUp(2_GiB * 3 / 100, kFrameSize));
    toucher.Touch({});
    save("diff", true);
  }
  for (const char* name : {"full", "diff"}) remove_all(Files(name).state.parent_path());
}

// Only 14 MiB of the guest hold data, whatever its size.
void SaveLittleOf(uint64_t size, bool starts_logging, benchmark::State& state) {
  const auto machine = Must(Machine::Create({.kernel = GuestPath("toucher"), .memory = size}));
  Must(machine->Start());
  Toucher(machine->memory()).Touch({kData.start, 14_MiB});
  for ([[maybe_unused]] auto iteration : state)
    Must(machine->Save(Files("little"), {.track_dirty_pages = starts_logging}));
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  Prepare();
  const auto add = [quick](const std::string& name, const std::string& snapshot, bool cached,
                           uint64_t share, bool eager = false) {
    Register(name,
             [=](benchmark::State& state) {
               if (snapshot != "packed")
                 std::filesystem::remove(Files(snapshot).memory.native() + ".working-set");
               SetDirectoryCached(Files(snapshot).state.parent_path(), cached);
               WarmFreeMemory(eager || share != 0 ? 3_GiB : 64_MiB);
               for ([[maybe_unused]] auto iteration : state) {
                 state.SetIterationTime(RestoreAndTouch(Files(snapshot), share, {.eager = eager}));
               }
             })
        ->UseManualTime()
        ->Iterations(1)
        ->Repetitions(quick ? 1 : 3);
  };
  for (const uint64_t size : kSizes) {
    add("lazy/" + FormatSize(size), FormatSize(size), true, 0);
    add("eager/" + FormatSize(size), FormatSize(size), true, 0, true);
  }
  for (const std::string snapshot : {"packed", "raw"}) {
    add("cold/" + snapshot, snapshot, false, kWorkingSet);
    add("warm/" + snapshot, snapshot, true, kWorkingSet);
  }
  add("unrecorded", FormatSize(2_GiB), true, kWorkingSet);
  Register("save", SaveBoth)->Iterations(1)->Repetitions(quick ? 1 : 3);
  for (const uint64_t size : {1_GiB, 256_GiB}) {
    for (const bool logs : {true, false}) {
      Register((logs ? "logged/" : "unlogged/") + FormatSize(size),
               std::bind_front(SaveLittleOf, size, logs))
          ->UseRealTime()
          ->Iterations(1)
          ->Repetitions(quick ? 1 : 5);
    }
  }
}

std::vector<Table> Tabulate(const Results& results) {
  const auto row = [&](const char* name, const std::string& ours, const std::string& baseline,
                       std::optional<double> target = {}) {
    return Row{name, results.Get(ours) * 1e3, results.Get(baseline) * 1e3,
               "ms", Better::kLower,          target};
  };
  return {{"Resuming",
           "From opening a packed, cached snapshot to the guest's first answer. At most 2 GiB "
           "holds data.",
           {row("resume/256M", "lazy/256 MiB", "eager/256 MiB"),
            row("resume/2G", "lazy/2 GiB", "eager/2 GiB", 20),
            row("resume/16G", "lazy/16 GiB", "eager/16 GiB")},
           "eager"},
          {"First work, with no page cache",
           "Restoring 2 GiB and writing to a scattered 100 MiB, against a private mapping of the "
           "raw file.",
           {row("first-work-cold", "cold/packed", "cold/raw", 3.7),
            row("first-work-warm", "warm/packed", "warm/raw", 0.8),
            row("first-work-warm/recording", "unrecorded", "warm/raw")},
           "mapping"},
          {"Saving",
           "Packed, until it is on disk.",
           {{"diff/3pct", results.Get("save", "diff") * 1e3, results.Get("save", "full") * 1e3,
             "ms", Better::kLower, 15},
            row("save/256G-vs-1G", "logged/256 GiB", "logged/1 GiB"),
            row("save/256G-vs-1G/no-log", "unlogged/256 GiB", "unlogged/1 GiB")},
           "full"}};
}

}  // namespace kvmcore::bench
