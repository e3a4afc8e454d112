#include "devices/block/cached_reads.h"

#include <linux/virtio_blk.h>

#include "devices/virtio/queue.h"

namespace kvmcore {

size_t CachedReads::Serve(const DiskBackend& disk, VirtioQueue& queue) {
  if (!io_.can_read_cached()) return 0;
  disk_ = &disk;
  reads_.clear();
  status_bytes_.clear();
  return virtio::Queue::Of(queue).ServeInPlace(*this);
}

bool CachedReads::Accept(const virtio::InPlaceRequest& request) {
  // Drivers give the header and the status byte a buffer each, with the data between them.
  const std::span<const iovec> writable = request.writable;
  const bool is_usual = request.readable.size() == 1 &&
                        request.readable[0].iov_len == sizeof(virtio_blk_outhdr) &&
                        writable.size() >= 2 && writable.back().iov_len == 1;
  if (!is_usual) return false;
  virtio_blk_outhdr header{};
  std::memcpy(&header, request.readable[0].iov_base, sizeof(header));
  const std::span<const iovec> data = writable.first(writable.size() - 1);
  const uint64_t size = TotalSize(data);
  if (header.type != VIRTIO_BLK_T_IN || !disk_->Contains(header.sector, size)) return false;

  const FilePlace place = disk_->PlaceToRead({.offset = header.sector * kSectorSize, .size = size});
  if (place.fd < 0) return false;
  reads_.push_back(
      {.direction = Direction::kRead, .fd = place.fd, .offset = place.offset, .buffers = data});
  status_bytes_.push_back(BytesIn(writable.back()).data());
  return true;
}

size_t CachedReads::AnswerAccepted() {
  const size_t count = io_.ReadCached(reads_);
  for (std::byte* status : std::span(status_bytes_).first(count)) {
    *status = std::byte{VIRTIO_BLK_S_OK};
  }
  reads_served_ += count;
  for (const Transfer& read : std::span(reads_).first(count))
    bytes_served_ += TotalSize(read.buffers);
  return count;
}

}  // namespace kvmcore
