#include "race/contestant.h"

#include <sstream>
#include <thread>

#include <fmt/core.h>

#include "base/bits.h"
#include "guests/racer.h"
#include "harness/filler.h"
#include "harness/page_cache.h"
#include "harness/warm.h"
#include "kvmcore/machine/snapshot.h"

namespace kvmcore::bench {
namespace {

// Each line of the file is a page's number, and "r" or "w".
std::string EncodeTrace(const std::string& name) {
  const std::string path = KVMCORE_SOURCE_DIR "/bench/race/traces/" + name + ".txt.xz";
  std::istringstream lines(Execute({"xz", "-dc", path}).out);
  std::string trace;
  uint32_t page = 0;
  for (char access = 0; lines >> page >> access;) {
    trace += StringOf(access == 'w' ? page | racer::kIsWrite : page);
  }
  if (trace.empty()) throw std::runtime_error("cannot read " + path);
  return trace + StringOf(racer::kEndOfTrace);
}

// The last clone's memory may outlast its process by a moment.
void AwaitEmptyCache(const CacheOptions& cache) {
  while (!Must(DropCache(cache)).snapshots.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

std::unique_ptr<Monitor> Contestant::Boot(uint64_t mebibytes, const std::string& initrd,
                                          const std::vector<std::string>& flags) const {
  const std::string config = fmt::format(
      R"({{"boot-source": {{"kernel_image_path": "{}", "initrd_path": "{}"}}, "drives": [],
          "machine-config": {{"vcpu_count": 1, "mem_size_mib": {}}}}})",
      GuestPath("racer"), files_.Write("initrd", initrd), mebibytes);
  std::vector<std::string> command = program_;
  command.insert(command.end(), flags.begin(), flags.end());
  command.insert(command.end(), {"--config-file", files_.Write("config", config)});
  return std::make_unique<Monitor>(WithOwnCache(command));
}

std::vector<std::string> Contestant::WithOwnCache(std::vector<std::string> command) const {
  if (packs_) command.insert(command.end(), {"--cache-dir", cache_.path()});
  return command;
}

std::unique_ptr<Monitor> Contestant::BootSmallGuest(const std::vector<std::string>& flags) const {
  return Boot(128, std::string(4_KiB, '\0'), flags);
}

double Contestant::TimeSave() const {
  const std::unique_ptr<Monitor> monitor =
      Boot(1024, StartOfTheCompiler(racer::kFillerSize) + EncodeTrace("first-job") +
                     EncodeTrace("second-job"));
  monitor->AwaitBoot();
  monitor->Order('f');
  remove_all(saved());
  create_directory(saved());
  Must(DropCache({.directory = cache_.path()}));
  monitor->Call("PATCH", "/vm", R"({"state": "Paused"})");
  WarmFreeMemory(2_GiB);

  const std::string directory = saved();
  const Stopwatch stopwatch;
  if (packs_) {
    monitor->Call("PUT", "/kvmcore/snapshot", fmt::format(R"({{"directory": "{}"}})", directory));
  } else {
    monitor->Call("PUT", "/snapshot/create",
                  fmt::format(R"({{"snapshot_path": "{0}/state", "mem_file_path": "{0}/memory"}})",
                              directory));
  }
  return stopwatch.Seconds() * 1e3;
}

std::unique_ptr<Monitor> Contestant::Restore() const {
  if (packs_) return std::make_unique<Monitor>(WithOwnCache({VmmPath(), "restore", saved()}));
  auto monitor = std::make_unique<Monitor>(program_);
  monitor->Call("PUT", "/snapshot/load",
                fmt::format(R"({{"snapshot_path": "{0}/state", "resume_vm": true,
                    "mem_backend": {{"backend_type": "File", "backend_path": "{0}/memory"}}}})",
                            saved().native()));
  return monitor;
}

// Each run gets the recording as it was made, or it would learn the pages of the run before.
void Contestant::SetWorkingSet(std::optional<char> recorded) const {
  const std::filesystem::path in_use = saved() / "memory.working-set";
  remove(in_use);
  if (!recorded) return;
  const std::filesystem::path kept = files_.path() / fmt::format("working-set-{}", *recorded);
  if (exists(kept)) {
    copy_file(kept, in_use);
    return;
  }
  const std::unique_ptr<Monitor> monitor = Restore();
  monitor->Order(*recorded);
  std::this_thread::sleep_for(RestoreOptions().record_time + std::chrono::seconds(1));
  copy_file(in_use, kept);
}

void Contestant::Prepare(Warmth warmth, std::optional<char> recorded) const {
  if (!exists(saved())) TimeSave();
  if (packs_) {
    const CacheOptions cache = {.directory = cache_.path()};
    Must(Must(Snapshot::Open(SnapshotFiles::In(saved()))).Warm(cache));
    SetWorkingSet(recorded);
    if (warmth != Warmth::kWarm) AwaitEmptyCache(cache);
  }
  // Always read afresh, since the size of the pieces in which Linux holds a file depends on how it
  // was read, and changes what a fault maps.
  SetDirectoryCached(saved(), false);
  if (warmth != Warmth::kCold) SetDirectoryCached(saved(), true);
  WarmFreeMemory(1_GiB);
}

}  // namespace kvmcore::bench
