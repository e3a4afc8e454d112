// An image, and a mock driver that keeps a disk busy.
#pragma once

#include <fcntl.h>

#include <random>

#include <benchmark/benchmark.h>

#include "base/file.h"
#include "support/block_driver.h"
#include "support/files.h"

namespace kvmcore::bench::io {

class FullImage {
 public:
  static constexpr uint64_t kSize = 1_GiB;

  FullImage() {
    const std::vector<std::byte> chunk(1_MiB, std::byte{1});
    for (uint64_t at = 0; at < kSize; at += chunk.size()) Must(WriteAll(fd(), path_, at, chunk));
    MustSucceed(fsync(fd()), "fsync");
  }

  const std::string& path() const { return path_; }

  // Starts from nothing each time, since what the cache holds decides the size of its folios.
  void Prepare(bool cached) {
    MustSucceed(fsync(fd()), "fsync");
    if (cached && cached_) return;
    posix_fadvise(fd(), 0, 0, POSIX_FADV_DONTNEED);
    std::vector<std::byte> chunk(1_MiB);
    for (uint64_t at = 0; cached && at < kSize; at += chunk.size()) {
      Must(ReadAll(fd(), path_, at, chunk));
    }
    cached_ = cached;
  }

 private:
  int fd() const { return fd_.get(); }

  const ScratchDirectory directory_{kDiskDirectory};
  const std::string path_ = directory_.Write("image", "");
  const Fd fd_{open(path_.c_str(), O_RDWR | O_CLOEXEC)};
  bool cached_ = false;
};

struct DiskLoad {
  uint32_t type = VIRTIO_BLK_T_IN;
  uint64_t size = 4_KiB;
  uint32_t depth = 128;
  bool random = true;
  bool polls = false;  // Otherwise the driver sleeps until an interrupt when it has nothing to do.
};

// The same places for both sides.
class Offsets {
 public:
  explicit Offsets(const DiskLoad& load) : load_(load) {}
  uint64_t Next() { return (load_.random ? random_() : next_++) * load_.size % FullImage::kSize; }

 private:
  const DiskLoad load_;
  std::minstd_rand random_{1};
  uint64_t next_ = 0;
};

// An iteration takes one finished request and starts another in its place. Like Linux, the driver
// uses indirect tables and keeps to the device's segment size.
inline void Drive(BlockDriver& disk, const DiskLoad& load, benchmark::State& state) {
  const uint64_t segment = std::min<uint64_t>(load.size, disk.ReadConfig(8, 4));
  std::vector<std::vector<DriverBuffer>> chains(load.depth);
  const GuestRange small = disk.Allocate(uint64_t{128} * load.depth);
  for (uint64_t slot = 0; slot < load.depth; ++slot) {
    const GuestAddress header = small.start + 128 * slot;
    chains[slot] = {{{header, sizeof(virtio_blk_outhdr)}}};
    for (uint64_t done = 0; done < load.size; done += segment) {
      chains[slot].push_back({.range = disk.Offer(std::string(segment, 'x')).range,
                              .writable = load.type == VIRTIO_BLK_T_IN});
    }
    chains[slot].push_back({{header + sizeof(virtio_blk_outhdr), 1}, true});
  }

  Offsets offsets(load);
  std::array<uint32_t, DriverRing::kSize> slot_of{};
  const auto start = [&](uint32_t slot) {
    const virtio_blk_outhdr header = {load.type, 0, offsets.Next() / kSectorSize};
    std::ranges::copy(BytesOf(header), disk.Host(chains[slot][0].range.start));
    slot_of[disk.Submit(0, chains[slot], true)] = slot;
  };
  const auto finish = [&] {
    std::optional<DriverRing::Used> used;
    while (!used) used = load.polls ? disk.ring(0).Poll() : disk.Await(0);
    const uint32_t slot = slot_of[used->head];
    const std::byte status = *disk.Host(chains[slot].back().range.start);
    if (status != std::byte{VIRTIO_BLK_S_OK}) throw std::runtime_error("a request failed");
    return slot;
  };
  for (uint32_t slot = 0; slot < load.depth; ++slot) start(slot);
  for ([[maybe_unused]] auto iteration : state) start(finish());
}

}  // namespace kvmcore::bench::io
