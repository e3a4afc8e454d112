// One request to a block device (virtio 1.2, 5.2.6), from its chain to its status byte.
#pragma once

#include <functional>
#include <optional>

#include "base/async_io.h"
#include "base/iovecs.h"
#include "devices/block/backend.h"
#include "devices/block/write_log.h"
#include "devices/count.h"
#include "kvmcore/devices/virtio.h"

namespace kvmcore {

class BlockRequest final : public IoJob {
 public:
  static constexpr uint32_t kMaxDiscardSectors = 1 << 22;

  // Of those that have succeeded, but for the last.
  struct Totals {
    Count reads;
    Count read_bytes;
    Count writes;
    Count written_bytes;
    Count flushes;
    Count invalid;
  };

  struct Context {
    DiskBackend* image;
    AsyncIo& io;
    std::string serial;
    // Hears why the host failed a request, which the guest is then told.
    std::function<void(const absl::Status&)> on_error;
    // Takes over a request for which the host had no room.
    std::function<void(const absl::Status&, VirtioQueue&, VirtioChain)> on_full;
    WriteLogs write_logs = {};
    bool write_through = false;  // For a driver that will never ask for a flush.
    Totals totals = {};
  };

  // Returns how many bytes it has the host read or write. It fails, leaving the request unanswered,
  // only if it has no room for a header or a status.
  static absl::StatusOr<uint64_t> Start(Context& context, VirtioQueue& queue, VirtioChain chain);

  BlockRequest(Context& context, VirtioQueue& queue, VirtioChain chain)
      : context_(context), queue_(queue), chain_(std::move(chain)) {}
  void OnTransferEnd(bool whole) override;
  absl::Status Run() override;
  void End(const absl::Status& result) override;

 private:
  // NOLINTNEXTLINE(performance-enum-size)
  enum class Type : uint32_t {
    kIn = 0,
    kOut = 1,
    kFlush = 4,
    kGetId = 8,
    kDiscard = 11,
    kWriteZeros = 13
  };
  enum class Answer : uint8_t { kOk, kIoError, kUnsupported };
  struct Header {
    Type type;
    uint32_t reserved;
    uint64_t sector;
  };

  // Returns the answer, if there is one already.
  std::optional<Answer> Prepare();
  std::optional<Answer> PrepareToClear();
  std::optional<Answer> CheckExtent() const;
  Extent extent() const { return {.offset = header_.sector * kSectorSize, .size = size_}; }
  Transfer BeginTransfer();
  absl::Status Change();
  void CountSuccess();
  void Finish(Answer answer);

  Context& context_;
  VirtioQueue& queue_;
  VirtioChain chain_;
  Header header_{};
  Iovecs data_;
  uint64_t size_ = 0;
  bool may_free_ = false;
  bool is_writing_directly_ = false;
};

}  // namespace kvmcore
