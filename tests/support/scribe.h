// A `vmm` that runs the `scribe` guest, and the bytes that its disk should then have.
#pragma once

#include <linux/virtio_blk.h>

#include <cstring>
#include <sstream>

#include "guests/scribe.h"
#include "support/api.h"
#include "support/pipe.h"

namespace kvmcore {

// The data of a write with that seed.
inline std::string Scribble(uint64_t sectors, uint64_t seed) {
  std::string bytes(sectors * 512, '\0');
  for (size_t at = 0; at < bytes.size(); at += sizeof(seed), seed = scribe::NextWord(seed)) {
    std::memcpy(&bytes[at], &seed, sizeof(seed));
  }
  return bytes;
}

// Gives the guest its orders, through the standard streams of whichever `vmm` has it.
class ScribeConsole {
 public:
  ScribeConsole(const Pipe& orders, Process& vmm) : orders_(orders), vmm_(vmm) {}

  void Write(uint64_t sector, uint64_t count, uint64_t seed) {
    Order(VIRTIO_BLK_T_OUT, sector, count, seed);
    expected.replace(sector * 512, count * 512, Scribble(count, seed));
  }
  // By a discard, or a request to write zeros.
  void Clear(uint32_t type, uint64_t sector, uint64_t count) {
    Order(type, sector, count);
    expected.replace(sector * 512, count * 512, count * 512, '\0');
  }
  void Flush() { Order(VIRTIO_BLK_T_FLUSH, 0, 0); }

  // Whether the guest reads what is expected.
  bool Agrees(uint64_t sector, uint64_t count) {
    uint64_t sum = 0;
    for (uint64_t at = sector * 512; at < (sector + count) * 512; at += sizeof(sum)) {
      uint64_t word = 0;
      std::memcpy(&word, &expected[at], sizeof(word));
      sum = scribe::AddToSum(sum, word);
    }
    return Order(VIRTIO_BLK_T_IN, sector, count) == sum;
  }
  bool Agrees() { return Agrees(0, expected.size() / 512); }

  std::string expected;

 private:
  uint64_t Order(uint32_t type, uint64_t sector, uint64_t count, uint64_t seed = 0) {
    orders_.Write(fmt::format("{} {} {} {} {}\n", ++tag_, type, sector, count, seed));
    const std::string start = fmt::format("#{} ", tag_);
    std::istringstream answer(vmm_.AwaitLine(start).substr(start.size()));
    uint64_t status = 0;
    uint64_t sum = 0;
    answer >> status >> sum;
    if (status != VIRTIO_BLK_S_OK) throw std::runtime_error("the disk failed a request");
    return sum;
  }

  const Pipe& orders_;
  Process& vmm_;
  uint64_t tag_ = 0;
};

struct ScribesVmm {
  explicit ScribesVmm(std::vector<std::string> command)
      : vmm(std::move(command), orders.reader.get()) {}

  const Pipe orders;
  ServedVmm vmm;
};

struct Scribe : ScribesVmm, ScribeConsole {
  static std::vector<std::string> Booting(const std::string& disk) {
    return {VmmPath(), "run",    "--kernel", GuestPath("scribe"), "--memory", "32M", "--transport",
            "mmio",    "--disk", disk};
  }

  Scribe(std::vector<std::string> command, std::string contents)
      : ScribesVmm(std::move(command)), ScribeConsole(orders, vmm.process) {
    expected = std::move(contents);
  }
};

}  // namespace kvmcore
