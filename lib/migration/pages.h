// The two ends of a `kPages` message.
#pragma once

#include <vector>

#include "base/mutex.h"
#include "base/window_buffers.h"
#include "migration/channel.h"
#include "migration/compression_choice.h"
#include "migration/status_board.h"

namespace kvmcore::migration {

// The frames of `mask`, in a window that begins at `start`.
Iovecs BuffersOf(std::byte* start, const FrameMask& mask);

// Thread-safe.
class PageSender {
 public:
  PageSender(Channel& channel, StatusBoard& board);

  // As `Sink::WriteWindow`. `image` is a disk's number, or `kMemory`.
  absl::Status Send(uint32_t image, const Window& window, const FrameMask& zeros);

 private:
  enum class Plan : uint8_t { kSend, kSample, kCompress };

  Plan PlanFor(uint64_t bytes);
  // Returns the part of `room` that it filled: none if they do not shrink.
  absl::StatusOr<std::span<std::byte>> Compress(std::span<const iovec> frames,
                                                std::span<std::byte> room);
  absl::Status SendAndTime(PagesHeader header, Iovecs body);

  Channel& channel_;
  StatusBoard& board_;
  WindowBuffers buffers_;
  std::mutex turn_;  // So that waiting for another thread does not count as the link's time.
  Mutex mutex_;
  CompressionChoice choice_ ABSL_GUARDED_BY(mutex_);
};

// For one thread.
class PageReceiver {
 public:
  // The caller checks that the frames exist, and then calls `ReadData`.
  static absl::StatusOr<PagesHeader> ReadHeader(Channel& channel, const Message& message);
  // `places` has room for just the frames of `header.data`.
  absl::Status ReadData(Channel& channel, const Message& message, const PagesHeader& header,
                        std::span<const iovec> places);

 private:
  std::vector<std::byte> compressed_;
  std::vector<std::byte> inflated_;
};

}  // namespace kvmcore::migration
