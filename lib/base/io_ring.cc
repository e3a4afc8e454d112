#include "base/io_ring.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <liburing.h>

#include "base/iovecs.h"

namespace kvmcore {

namespace {

// A ring's operations bypass seccomp, so it is held for good to the four that we use.
bool RestrictAndEnable(const io_uring& ring) {
  std::vector<io_uring_restriction> allowed;
  for (const uint8_t operation :
       {IORING_OP_READ, IORING_OP_WRITE, IORING_OP_READV, IORING_OP_WRITEV}) {
    allowed.emplace_back().opcode = IORING_RESTRICTION_SQE_OP;
    allowed.back().sqe_op = operation;
  }
  return io_uring_register(ring.ring_fd, IORING_REGISTER_RESTRICTIONS, allowed.data(),
                           allowed.size()) == 0 &&
         io_uring_register(ring.ring_fd, IORING_REGISTER_ENABLE_RINGS, nullptr, 0) == 0;
}

}  // namespace

std::unique_ptr<IoRing> IoRing::Create(unsigned depth) {
  auto opened = std::make_unique<io_uring>();
  if (io_uring_queue_init(depth, opened.get(), IORING_SETUP_R_DISABLED) != 0) return nullptr;
  std::unique_ptr<IoRing> ring(new IoRing(std::move(opened), depth));
  return RestrictAndEnable(*ring->ring_) ? std::move(ring) : nullptr;
}

IoRing::IoRing(std::unique_ptr<io_uring> ring, unsigned depth)
    : ring_(std::move(ring)), callbacks_(depth), free_callbacks_(depth) {
  std::iota(free_callbacks_.begin(), free_callbacks_.end(), 0);
}

IoRing::~IoRing() { io_uring_queue_exit(ring_.get()); }

int IoRing::fd() const { return ring_->ring_fd; }

io_uring_sqe& IoRing::Prepare(const Transfer& transfer, uint64_t tag) {
  const auto& [direction, file, offset, buffers] = transfer;
  const bool read = direction == Direction::kRead;
  io_uring_sqe* entry = io_uring_get_sqe(ring_.get());
  if (buffers.size() == 1) {  // Spares the kernel a copy of the list.
    io_uring_prep_rw(read ? IORING_OP_READ : IORING_OP_WRITE, entry, file, buffers[0].iov_base,
                     buffers[0].iov_len, offset);
  } else {
    io_uring_prep_rw(read ? IORING_OP_READV : IORING_OP_WRITEV, entry, file, buffers.data(),
                     buffers.size(), offset);
  }
  io_uring_sqe_set_data64(entry, tag);
  return *entry;
}

void IoRing::Queue(const Transfer& transfer, Done done) {
  const size_t index = free_callbacks_.back();
  free_callbacks_.pop_back();
  Prepare(transfer, index);
  callbacks_[index] = {.done = std::move(done),
                       .size = static_cast<int64_t>(TotalSize(transfer.buffers))};
  unsubmitted_.push_back(index);
}

size_t IoRing::ReadCached(std::span<const Transfer> reads) {
  for (size_t i = 0; i < reads.size(); ++i) Prepare(reads[i], i).rw_flags = RWF_NOWAIT;
  size_t submitted = 0;
  while (submitted < reads.size() && !broken_) {  // The kernel stops at an entry that it refuses.
    const int taken = io_uring_submit(ring_.get());
    submitted += std::max(taken, 0);
    broken_ = taken <= 0;  // The rest must then never be submitted: their buffers will be gone.
  }

  size_t whole = submitted;
  for (size_t ended = 0; ended < submitted;) {
    io_uring_cqe* entry = nullptr;
    if (io_uring_wait_cqe(ring_.get(), &entry) != 0) continue;  // A signal came.
    const size_t index = io_uring_cqe_get_data64(entry);
    if (std::cmp_not_equal(entry->res, TotalSize(reads[index].buffers))) {
      whole = std::min(whole, index);
    }
    io_uring_cqe_seen(ring_.get(), entry);
    ++ended;
  }
  return whole;
}

// What the kernel does not take now stays queued for the next call.
void IoRing::Submit() {
  const int result = io_uring_submit(ring_.get());
  if (result >= 0) {
    unsubmitted_.erase(unsubmitted_.begin(), unsubmitted_.begin() + result);
  } else if (result != -EINTR && result != -EAGAIN && result != -EBUSY) {
    broken_ = true;
    for (const size_t callback : std::exchange(unsubmitted_, {})) Finish(callback, result);
  }
}

void IoRing::Finish(size_t callback, int result) {
  free_callbacks_.push_back(callback);
  const Callback ended = std::move(callbacks_[callback]);
  ended.done(result == ended.size);
}

bool IoRing::Advance() {
  if (!unsubmitted_.empty()) Submit();
  bool reaped = false;
  for (io_uring_cqe* entry = nullptr; io_uring_peek_cqe(ring_.get(), &entry) == 0; reaped = true) {
    const size_t index = io_uring_cqe_get_data64(entry);
    const int result = entry->res;
    io_uring_cqe_seen(ring_.get(), entry);
    Finish(index, result);
  }
  return reaped || !unsubmitted_.empty();
}

}  // namespace kvmcore
