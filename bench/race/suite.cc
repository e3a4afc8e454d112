// Starting, saving and restoring a guest, beside Firecracker. The variable FIRECRACKER names that
// program. Without it the baseline is `vmm` itself, doing what Firecracker does.
#include "harness/suite.h"

#include <cstdlib>

#include "race/contestant.h"

namespace kvmcore::bench {
namespace {

const char* FirecrackerPath() { return std::getenv("FIRECRACKER"); }

const Contestant& Baseline() {
  static const Contestant baseline =
      FirecrackerPath() == nullptr
          ? Contestant::WithRawFiles({VmmPath()})
          : Contestant::WithRawFiles({FirecrackerPath(), "--log-path", "/dev/null"});
  return baseline;
}

// It has a snapshot of its own, so that timing a save does not cost the other its working set.
const Contestant& Saver() {
  static const Contestant saver = Contestant::WithPackedFiles();
  return saver;
}

const Contestant& Ours() {
  static const Contestant ours = Contestant::WithPackedFiles();
  return ours;
}

double Start(const Contestant& side) { return side.BootSmallGuest()->AwaitBoot(); }

double StartUnconfined(const Contestant& side) {
  return side.BootSmallGuest({"--no-seccomp"})->AwaitBoot();
}

double PrivateMemory(const Contestant& side) {
  const std::unique_ptr<Monitor> monitor = side.BootSmallGuest();
  monitor->AwaitBoot();
  return monitor->Mebibytes("Private_Dirty") + monitor->Mebibytes("Private_Clean");
}

double Save(const Contestant& side) { return (&side == &Ours() ? Saver() : side).TimeSave(); }

// The orders of the `racer` guest.
constexpr char kAnswer = 'a';
constexpr char kRead = 'r';
constexpr char kWrite = 'w';
constexpr char kReadOthers = 'o';
constexpr char kScan = 's';
constexpr char kFirstLinuxJob = 'k';
constexpr char kSecondLinuxJob = 'l';

template <char kOrder, Warmth kWarmth, char kRecorded = kRead>
double RestoreAndWork(const Contestant& side) {
  side.Prepare(kWarmth, kRecorded);
  return side.Restore()->Order(kOrder);
}

double FirstRestore(const Contestant& side) {
  side.Prepare(Warmth::kWarm, std::nullopt);
  return side.Restore()->Order(kRead);
}

using Clones = std::vector<std::unique_ptr<Monitor>>;

// Each is paused once it has obeyed, since its guest would spin.
Clones MakeClones(const Contestant& side, size_t count, char order) {
  Clones clones(count);
  for (std::unique_ptr<Monitor>& clone : clones) {
    clone = side.Restore();
    clone->Order(order);
    clone->Call("PATCH", "/vm", R"({"state": "Paused"})");
  }
  return clones;
}

template <Warmth kWarmth>
double CloneMemory(const Contestant& side) {
  side.Prepare(kWarmth, kRead);
  const Clones clones = MakeClones(side, 10, kRead);
  double total = 0;
  for (const std::unique_ptr<Monitor>& clone : clones) total += clone->Mebibytes("Pss");
  return total / static_cast<double>(clones.size());
}

double HundredClones(const Contestant& side) {
  side.Prepare(Warmth::kWarm, kRead);
  const Stopwatch stopwatch;
  const Clones clones = MakeClones(side, 100, kAnswer);
  return stopwatch.Seconds() * 1e3;
}

struct Heat {
  const char* name;
  double (*measure)(const Contestant&);
  const char* unit;
  int repetitions;
  std::optional<double> target;
};

using enum Warmth;

constexpr auto kHeats = std::to_array<Heat>({
    {"start", Start, "ms", 31, 2},
    {"start-unconfined", StartUnconfined, "ms", 31, std::nullopt},
    {"private-memory", PrivateMemory, "MiB", 3, 1.5},
    {"save", Save, "ms", 3, 1.5},
    {"answer", RestoreAndWork<kAnswer, kWarm>, "ms", 11, 1.5},
    {"read-warm", RestoreAndWork<kRead, kWarm>, "ms", 5, 1.3},
    {"read-file-cached", RestoreAndWork<kRead, kFilesOnly>, "ms", 5, std::nullopt},
    {"read-cold", RestoreAndWork<kRead, kCold>, "ms", 5, 3.7},
    {"write-warm", RestoreAndWork<kWrite, kWarm>, "ms", 5, 1.3},
    {"write-recorded-warm", RestoreAndWork<kWrite, kWarm, kWrite>, "ms", 5, std::nullopt},
    {"other-pages-warm", RestoreAndWork<kReadOthers, kWarm>, "ms", 5, 0.95},
    {"other-pages-file-cached", RestoreAndWork<kReadOthers, kFilesOnly>, "ms", 5, std::nullopt},
    {"other-pages-cold", RestoreAndWork<kReadOthers, kCold>, "ms", 5, 1},
    {"scan-warm", RestoreAndWork<kScan, kWarm>, "ms", 5, 1},
    {"first-restore-warm", FirstRestore, "ms", 5, 0.95},
    {"linux-trace-warm", RestoreAndWork<kSecondLinuxJob, kWarm, kFirstLinuxJob>, "ms", 5,
     std::nullopt},
    {"linux-trace-cold", RestoreAndWork<kSecondLinuxJob, kCold, kFirstLinuxJob>, "ms", 5,
     std::nullopt},
    {"clone-memory", CloneMemory<kWarm>, "MiB", 1, 1},
    {"clone-memory-cold", CloneMemory<kCold>, "MiB", 1, std::nullopt},
    {"clones-100", HundredClones, "ms", 1, std::nullopt},
});

void RegisterSide(const Heat& heat, const std::string& name, const Contestant& side, bool quick) {
  const auto run = [&heat, &side](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) state.counters["result"] = heat.measure(side);
  };
  Register(heat.name + name, run)->Iterations(1)->Repetitions(quick ? 1 : heat.repetitions);
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  for (const Heat& heat : kHeats) {
    RegisterSide(heat, "/baseline", Baseline(), quick);
    RegisterSide(heat, "/ours", Ours(), quick);
  }
}

std::vector<Table> Tabulate(const Results& results) {
  const bool has_peer = FirecrackerPath() != nullptr;
  Table table = {.title = "The race",
                 .meaning = has_peer ? "Packed snapshots, beside Firecracker with its defaults."
                                     : "Packed snapshots, beside vmm's own raw ones, mapped "
                                       "privately. Set FIRECRACKER to race that program.",
                 .baseline = has_peer ? "Firecracker" : "vmm, raw"};
  for (const Heat& heat : kHeats) {
    const std::string name = heat.name;
    table.rows.push_back({.name = name,
                          .ours = results.Get(name + "/ours", "result"),
                          .baseline = results.Get(name + "/baseline", "result"),
                          .unit = heat.unit,
                          .target = heat.target});
  }
  return {table};
}

}  // namespace kvmcore::bench
