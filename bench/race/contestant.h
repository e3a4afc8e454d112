// One side of the race: a program, and the kind of snapshot that it writes and restores.
#pragma once

#include <memory>
#include <optional>

#include "race/monitor.h"

namespace kvmcore::bench {

// What the host has in memory when a restore begins.
enum class Warmth : uint8_t {
  kCold,
  kFilesOnly,  // The snapshot's files. For raw ones that is all that there is to have.
  kWarm,       // Those, and a packed snapshot's copy in the page cache.
};

class Contestant {
 public:
  // Through Firecracker's routes, with a raw file that it maps privately.
  static Contestant WithRawFiles(const std::vector<std::string>& program) {
    return {program, false};
  }
  // `vmm`, with its own commands and their defaults.
  static Contestant WithPackedFiles() { return {{VmmPath()}, true}; }

  std::unique_ptr<Monitor> BootSmallGuest(const std::vector<std::string>& flags = {}) const;

  // Fills a 1 GiB guest and saves it, in the place of the last one. Returns the save's
  // milliseconds.
  double TimeSave() const;

  // Gets ready for a restore. A packed snapshot gets the working set of an earlier restore that was
  // given the order `recorded`, or else none.
  void Prepare(Warmth warmth, std::optional<char> recorded) const;
  std::unique_ptr<Monitor> Restore() const;

 private:
  Contestant(std::vector<std::string> program, bool packs)
      : program_(std::move(program)), packs_(packs) {}

  std::filesystem::path saved() const { return files_.path() / "saved"; }
  std::unique_ptr<Monitor> Boot(uint64_t mebibytes, const std::string& initrd,
                                const std::vector<std::string>& flags = {}) const;
  std::vector<std::string> WithOwnCache(std::vector<std::string> command) const;
  void SetWorkingSet(std::optional<char> recorded) const;

  const std::vector<std::string> program_;
  const bool packs_;
  const ScratchDirectory files_{kDiskDirectory};
  const ScratchDirectory cache_{kMemoryDirectory};
};

}  // namespace kvmcore::bench
