// One side of the race: a program, and the kind of snapshot that it writes and restores.
#pragma once

#include <memory>

#include "race/monitor.h"

namespace kvmcore::bench {

class Contestant {
 public:
  // Through Firecracker's routes, with a raw file that it maps privately.
  static Contestant WithRawFiles(const std::vector<std::string>& program) {
    return {program, false};
  }
  // `vmm`, with its own commands and their defaults.
  static Contestant WithPackedFiles() { return {{VmmPath()}, true}; }

  std::unique_ptr<Monitor> BootSmallGuest() const;

  // Fills a 1 GiB guest and saves it, in the place of the last one. Returns the save's
  // milliseconds.
  double TimeSave() const;

  // Makes the snapshot if there is none. The rest need it.
  void Prepare() const;
  std::unique_ptr<Monitor> Restore() const;
  // Reads the snapshot's files into the host's page cache, or drops them from it.
  void SetCached(bool cached) const;
  // Only a packed snapshot gets one.
  void RecordWorkingSet() const;
  std::filesystem::path working_set() const { return saved() / "memory.working-set"; }

 private:
  Contestant(std::vector<std::string> program, bool packs)
      : program_(std::move(program)), packs_(packs) {}

  std::filesystem::path saved() const { return files_.path() / "saved"; }
  std::unique_ptr<Monitor> Boot(uint64_t mebibytes, const std::string& initrd) const;

  const std::vector<std::string> program_;
  const bool packs_;
  const ScratchDirectory files_{kDiskDirectory};
};

}  // namespace kvmcore::bench
