// Answers small reads at once if the host's page cache has their data. For the device's thread.
#pragma once

#include <vector>

#include "base/async_io.h"
#include "devices/block/backend.h"
#include "devices/count.h"
#include "devices/virtio/in_place.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore {

class CachedReads final : private virtio::InPlaceServer {
 public:
  explicit CachedReads(AsyncIo& io) : io_(io) {}

  // Answers some of the requests at the front of the queue, and returns how many. It leaves
  // anything unusual, such as a bad request, for `BlockRequest`.
  size_t Serve(const DiskBackend& disk, VirtioQueue& queue);

  // From any thread.
  uint64_t reads_served() const { return reads_served_; }
  uint64_t bytes_served() const { return bytes_served_; }

 private:
  bool Accept(const virtio::InPlaceRequest& request) override;
  size_t AnswerAccepted() override;

  AsyncIo& io_;
  const DiskBackend* disk_ = nullptr;
  std::vector<Transfer> reads_;
  std::vector<std::byte*> status_bytes_;
  Count reads_served_;
  Count bytes_served_;  // One for each of those.
};

}  // namespace kvmcore
