// Live saves and forks of the `pacer` guest, whose memory is full of machine code and data, and
// which keeps writing to 32 MiB of it.
#include "harness/suite.h"

#include <x86intrin.h>

#include <fstream>

#include "harness/stopwatch.h"
#include "harness/warm.h"
#include "kvmcore/control/control.h"
#include "support/cache.h"
#include "support/pacer.h"
#include "support/process.h"
#include "support/sockets.h"

namespace kvmcore::bench {
namespace {

constexpr uint64_t kBusyBytes = 32_MiB;
constexpr int kChildren = 100;

std::vector<uint64_t> sizes;  // Those that this run measures.

// Saves and restores use the page cache, as `vmm`'s do.
class Scene {
 public:
  explicit Scene(uint64_t size) : host_{.cache = cache_.options(3 * size)} {
    WarmFreeMemory(std::min(3 * size, 8_GiB));
    MachineConfig config = host_;
    config.kernel = GuestPath("pacer");
    config.memory = size;
    parent = Must(Machine::Create(config));
    const std::string program = ReadFile(VmmPath());
    parent->memory().View().ForEachSlot([&](const Slot& slot) {
      if (slot.flags.kvm_only) return;
      const uint64_t start = slot.address < Pacer::kFirstPage ? Pacer::kFirstPage.value() : 0;
      for (uint64_t at = start; at < slot.host.size(); at += program.size()) {
        std::memcpy(slot.host.data() + at, program.data(),
                    std::min(program.size(), slot.host.size() - at));
      }
    });
    // The guest first goes through a GiB itself, so that KVM has that mapped.
    Pacer pacer(parent->memory());
    Must(parent->Start());
    for (const uint64_t bytes : {1_GiB - Pacer::kFirstPage.value(), kBusyBytes}) {
      pacer.KeepWriting(bytes);
      pacer.AwaitARound();
    }
  }

  SnapshotFiles files(const std::string& name) const { return shelf_[name]; }

  // The longest time for which the guest did not run, from the start of `work` until it has
  // written each of its pages again. In seconds.
  double LongestGapDuring(const std::function<void()>& work) const {
    Pacer pacer(parent->memory());
    const Stopwatch stopwatch;
    const uint64_t first_tick = __rdtsc();
    pacer.Ask();
    work();
    pacer.AwaitARound();
    const auto gap = static_cast<double>(pacer.Ask());
    return gap / static_cast<double>(__rdtsc() - first_tick) * stopwatch.Seconds();
  }

  double WritesASecond() const {
    const Pacer pacer(parent->memory());
    pacer.AwaitARound();
    const Stopwatch stopwatch;
    const uint64_t before = pacer.writes();
    std::this_thread::sleep_for(std::chrono::seconds(2));
    return static_cast<double>(pacer.writes() - before) / stopwatch.Seconds();
  }

  // Once it has answered it is paused, since the guest cannot sleep.
  static std::unique_ptr<Machine> Answering(std::unique_ptr<Machine> machine) {
    Pacer pacer(machine->memory());
    pacer.KeepWriting(0);
    Must(machine->Start());
    pacer.Ask();
    machine->Pause();
    return machine;
  }
  std::unique_ptr<Machine> Restore(const Snapshot& snapshot) const {
    return Answering(Must(Machine::Restore(snapshot, snapshot.config(host_))));
  }
  std::unique_ptr<Machine> Restore(const std::string& name) const {
    return Restore(Must(Snapshot::Open(files(name))));
  }
  std::unique_ptr<Machine> Fork() const { return Answering(Must(parent->Fork(host_))); }

 private:
  const SnapshotShelf shelf_;
  const ScratchCache cache_;
  const MachineConfig host_;

 public:
  std::unique_ptr<Machine> parent;
};

// The median of a few, each after the guest has written all of its pages again.
double TimeToAnswer(const Scene& scene, const std::function<std::unique_ptr<Machine>(int)>& make) {
  std::array<double, 5> seconds{};
  for (int i = 0; i < std::ssize(seconds); ++i) {
    Pacer(scene.parent->memory()).AwaitARound();
    const Stopwatch stopwatch;
    const std::unique_ptr<Machine> child = make(i);
    seconds[i] = stopwatch.Seconds();
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

double TimeToMakeChildren(const std::function<std::unique_ptr<Machine>()>& make) {
  std::vector<std::unique_ptr<Machine>> children(kChildren);
  const Stopwatch stopwatch;
  std::ranges::generate(children, make);
  return stopwatch.Seconds();
}

void MeasureSaves(uint64_t size, benchmark::State& state) {
  const Scene scene(size);
  const Stopwatch saving;
  state.counters["gap"] =
      scene.LongestGapDuring([&] { Must(scene.parent->Save(scene.files("0"))); });
  const double save = saving.Seconds();
  const Snapshot saved = Must(Snapshot::Open(scene.files("0")));
  state.counters["hundred"] = save + TimeToMakeChildren([&] { return scene.Restore(saved); });
  state.counters["again"] = TimeToAnswer(scene, [&](int i) {
    const std::string name = std::to_string(i + 1);
    Must(scene.parent->Save(scene.files(name), {.diff = true}));
    return scene.Restore(name);
  });
}

void MeasureLiveSave(uint64_t size, benchmark::State& state) {
  const Scene scene(size);
  state.counters["gap"] = scene.LongestGapDuring(
      [&] { Must(scene.parent->Save(scene.files("live"), {.live = true})); });
}

// What `smaps` counts as the process's own, and its page tables.
double OwnBytesOf(pid_t process) {
  double kibibytes = 0;
  for (const char* file : {"smaps_rollup", "status"}) {
    std::ifstream lines(fmt::format("/proc/{}/{}", process, file));
    for (std::string word; lines >> word;) {
      if (word != "Private_Clean:" && word != "Private_Dirty:" && word != "VmPTE:") continue;
      lines >> word;
      kibibytes += std::stod(word);
    }
  }
  return kibibytes * 1024;
}

// Of the second of two `vmm fork`s, so that the program's own pages count as shared.
double BytesOfAnIdleChild(std::unique_ptr<Machine> parent) {
  const ScratchDirectory files;
  const std::string socket = files.path() / "parent";
  Pacer(parent->memory()).KeepWriting(0);
  const auto control = Must(Control::Create({.socket = socket}));
  const Snapshot captured = Must(parent->Capture({}));
  parent.reset();
  Must(control->Start(Must(Machine::Restore(captured, captured.config()))));
  Must(control->Serve());
  const Process first({VmmPath(), "fork", "--api-sock", socket});
  const std::string own_socket = files.path() / "child";
  const Process second({VmmPath(), "fork", "--api-sock", socket, "--child-api-sock", own_socket});
  std::this_thread::sleep_for(std::chrono::seconds(1));
  Must(CallControl(own_socket, {"GET", "/kvmcore/stats"}));
  return OwnBytesOf(second.pid());
}

void MeasureForks(uint64_t size, benchmark::State& state) {
  Scene scene(size);
  state.counters["speed-before"] = scene.WritesASecond();
  std::optional<Snapshot> captured;
  const Stopwatch capturing;
  state.counters["gap"] =
      scene.LongestGapDuring([&] { captured = Must(scene.parent->Capture({})); });
  const double capture = capturing.Seconds();
  state.counters["first"] = capture;
  state.counters["hundred"] =
      capture + TimeToMakeChildren([&] { return scene.Restore(*captured); });
  state.counters["speed-after"] = scene.WritesASecond();
  state.counters["again"] = TimeToAnswer(scene, [&](int /*i*/) { return scene.Fork(); });
  state.counters["each"] = capture + TimeToMakeChildren([&] { return scene.Fork(); });
  state.counters["hundredth"] = TimeToAnswer(scene, [&](int /*i*/) { return scene.Fork(); });
  state.counters["later-gap"] = scene.LongestGapDuring([&] { Must(scene.parent->Capture({})); });
  state.counters["speed-after-many"] = scene.WritesASecond();
  state.counters["child"] = BytesOfAnIdleChild(std::move(scene.parent));
}

Table TabulateSize(const Results& results, uint64_t size) {
  const std::string name = FormatSize(size);
  const auto save = [&](const char* counter) { return results.Get("save/" + name, counter); };
  const auto fork = [&](const char* counter) { return results.Get("fork/" + name, counter); };
  Table table = {.title = "A guest of " + name, .meaning = "It keeps writing to 32 MiB."};
  const auto add = [&](const std::string& row, double ours, double baseline, const char* unit,
                       std::optional<double> target, Better better = Better::kLower) {
    const bool is_the_usual = size == 1_GiB;
    table.rows.push_back({.name = is_the_usual ? row : row + "/8G",
                          .ours = ours,
                          .baseline = baseline,
                          .unit = unit,
                          .better = better,
                          .target = is_the_usual ? target : std::nullopt});
  };
  add("pause/live-save", results.Get("live/" + name, "gap") * 1e3, save("gap") * 1e3, "ms", 50);
  add("pause/fork", fork("gap") * 1e3, save("gap") * 1e3, "ms", 50);
  add("pause/fork-again", fork("later-gap") * 1e3, save("gap") * 1e3, "ms", {});
  add("first-capture", fork("first") * 1e3, save("gap") * 1e3, "ms", {});
  add("fork-again", fork("again") * 1e3, save("again") * 1e3, "ms", 3);
  add("fork-again/hundredth", fork("hundredth") * 1e3, fork("again") * 1e3, "ms", {});
  add("fork-100", fork("hundred") * 1e3, save("hundred") * 1e3, "ms", 2);
  add("fork-100/each", fork("each") * 1e3, save("hundred") * 1e3, "ms", {});
  add("child-memory", fork("child") / 1_MiB, static_cast<double>(size) / 1_MiB, "MiB", 200);
  add("parent-speed-after", fork("speed-after") / 1e6, fork("speed-before") / 1e6, "M/s", 0.9,
      Better::kHigher);
  add("parent-speed-after/many", fork("speed-after-many") / 1e6, fork("speed-before") / 1e6, "M/s",
      {}, Better::kHigher);
  return table;
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  RaiseDescriptorLimit();
  sizes = quick ? std::vector{1_GiB} : std::vector{1_GiB, 8_GiB};
  for (const uint64_t size : sizes) {
    for (const auto& [name, measure] :
         {std::pair("save/", &MeasureSaves), std::pair("live/", &MeasureLiveSave),
          std::pair("fork/", &MeasureForks)}) {
      Register(name + FormatSize(size),
               [size, measure](benchmark::State& state) {
                 for ([[maybe_unused]] auto iteration : state) measure(size, state);
               })
          ->Iterations(1)
          ->Repetitions(quick || size != 1_GiB ? 1 : 5);
    }
  }
}

std::vector<Table> Tabulate(const Results& results) {
  std::vector<Table> tables;
  tables.reserve(sizes.size());
  for (const uint64_t size : sizes) tables.push_back(TabulateSize(results, size));
  return tables;
}

}  // namespace kvmcore::bench
