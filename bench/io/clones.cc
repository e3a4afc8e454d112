// Restoring the `toucher` guest with a well-used overlay in its snapshot, and with no disk.
#include <unistd.h>

#include <random>

#include "harness/stopwatch.h"
#include "io/parts.h"
#include "kvmcore/machine/machine.h"
#include "support/disks.h"
#include "support/files.h"
#include "support/toucher.h"

namespace kvmcore::bench::io {
namespace {

constexpr uint64_t kDiskSize = 10_GiB;
constexpr uint64_t kPieceSize = 64_KiB;
constexpr int kPiecesWritten = 4096;

std::filesystem::path PathOf(const std::string& name) {
  static const ScratchDirectory directory(kDiskDirectory);
  return directory.path() / name;
}

DiskConfig MakeUsedDisk() {
  DiskConfig config = {.path = PathOf("base"), .overlay = true, .overlay_path = PathOf("overlay")};
  copy_file(std::filesystem::path(VmmPath()), config.path);
  resize_file(config.path, kDiskSize);
  const std::unique_ptr<DiskBackend> disk = Must(OpenBackend(config));
  const std::string piece = ReadFile(VmmPath()).substr(1_MiB, kPieceSize);
  std::minstd_rand random(1);
  for (int i = 0; i < kPiecesWritten; ++i) {
    Must(WriteDisk(*disk, random() % (kDiskSize / kPieceSize) * kPieceSize, piece));
  }
  return config;
}

void SaveGuest(const std::string& name, const std::vector<DiskConfig>& disks) {
  MachineConfig config = {.kernel = GuestPath("toucher"), .memory = 256_MiB};
  config.disks = disks;
  const auto machine = Must(Machine::Create(config));
  Must(machine->Start());
  Toucher toucher(machine->memory());
  toucher.Touch({GuestAddress(2_MiB), 64_MiB});
  toucher.Touch({});
  Must(machine->Save(SnapshotFiles::In(PathOf(name)), {}));
}

double SecondsToAnswer(const std::string& name) {
  const Stopwatch stopwatch;
  const Snapshot snapshot = Must(Snapshot::Open(SnapshotFiles::In(PathOf(name))));
  MachineConfig config = snapshot.config();
  for (DiskConfig& disk : config.disks) disk.overlay_path.clear();
  const auto machine = Must(Machine::Restore(snapshot, config, {}));
  Toucher toucher(machine->memory());
  toucher.Order({}, 0);
  Must(machine->Start());
  while (!toucher.done()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  return stopwatch.Seconds();
}

}  // namespace

bool CanClone() {
  return std::filesystem::exists(GuestPath("toucher")) && access("/dev/kvm", R_OK | W_OK) == 0;
}

void RegisterClones(bool quick) {
  SaveGuest("with-disk", {MakeUsedDisk()});
  SaveGuest("no-disk", {});
  for (const std::string name : {"with-disk", "no-disk"}) {
    Register("clone/" + name,
             [name](benchmark::State& state) {
               SecondsToAnswer(name);  // Other benchmarks may have emptied the caches.
               for ([[maybe_unused]] auto iteration : state) {
                 state.SetIterationTime(SecondsToAnswer(name));
               }
             })
        ->UseManualTime()
        ->Iterations(5)
        ->Repetitions(quick ? 1 : 9);
  }
}

Table TabulateClones(const Results& results) {
  return {.title = "Clones",
          .meaning = "To the first answer. The snapshot holds a scattered 256 MiB of the disk.",
          .rows = {{"clone-with-disk/10G", results.Get("clone/with-disk") * 1e3,
                    results.Get("clone/no-disk") * 1e3, "ms", Better::kLower, 0.8}},
          .baseline = "no disk"};
}

}  // namespace kvmcore::bench::io
