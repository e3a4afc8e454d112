// The fuzz targets. Each throws if the product breaks a promise, and returns how often its input
// was taken rather than refused, which shows that a corpus still reaches past the first check.
#pragma once

#include <algorithm>
#include <array>
#include <source_location>
#include <span>
#include <stdexcept>
#include <string>

#include <fmt/core.h>

#include "base/bits.h"

namespace kvmcore::fuzz {

// A fuzzer's bytes, taken a few at a time. Past their end come zeros.
class Input {
 public:
  explicit Input(std::string_view bytes) : bytes_(bytes) {}

  bool empty() const { return bytes_.empty(); }
  std::string Bytes(size_t most = SIZE_MAX) {
    std::string taken(bytes_.substr(0, most));
    bytes_.remove_prefix(taken.size());
    return taken;
  }
  uint64_t Take(size_t count) {
    return LoadLittleEndian(std::as_bytes(std::span<const char>(Bytes(count))));
  }
  // Nearly always below `limit`.
  uint64_t Mostly(uint64_t limit) { return Take(1) == 0xff ? Take(8) : Take(2) % limit; }

 private:
  std::string_view bytes_;
};

inline void Require(bool promise, std::source_location where = std::source_location::current()) {
  if (!promise) throw std::logic_error(fmt::format("{}:{}", where.file_name(), where.line()));
}

uint64_t FuzzAgent(Input input);
uint64_t FuzzConfig(Input input);
uint64_t FuzzDevices(Input input);
uint64_t FuzzDisk(Input input);
uint64_t FuzzIts(Input input);
uint64_t FuzzKernel(Input input);
uint64_t FuzzMetadata(Input input);
uint64_t FuzzMigration(Input input);
uint64_t FuzzPci(Input input);
uint64_t FuzzSnapshot(Input input);
uint64_t FuzzStore(Input input);
uint64_t FuzzTrace(Input input);
uint64_t FuzzVirtqueue(Input input);

struct Target {
  const char* name;
  uint64_t (*run)(Input);
};

inline constexpr auto kTargets = std::to_array<Target>({{"agent", FuzzAgent},
                                                        {"config", FuzzConfig},
                                                        {"devices", FuzzDevices},
                                                        {"disk", FuzzDisk},
                                                        {"its", FuzzIts},
                                                        {"kernel", FuzzKernel},
                                                        {"metadata", FuzzMetadata},
                                                        {"migration", FuzzMigration},
                                                        {"pci", FuzzPci},
                                                        {"snapshot", FuzzSnapshot},
                                                        {"store", FuzzStore},
                                                        {"trace", FuzzTrace},
                                                        {"virtqueue", FuzzVirtqueue}});

}  // namespace kvmcore::fuzz
