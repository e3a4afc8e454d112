#include "devices/block/block.h"

#include <linux/virtio_blk.h>

#include "base/bits.h"
#include "base/poll_set.h"
#include "base/status.h"
#include "devices/block/request.h"
#include "devices/virtio/state.h"

namespace kvmcore {
namespace {

constexpr size_t kMaxThreads = 16;
// The kernel copies cached data while it takes a batch. Small ones let the driver refill meanwhile.
constexpr int kBatchRequests = 16;
constexpr uint64_t kBatchBytes = 256_KiB;

class Block final : public BlockDevice {
 public:
  Block(std::unique_ptr<DiskImage> image, std::string serial, bool allow_io_uring)
      : image_(std::move(image)),
        io_(mailbox_, allow_io_uring, kMaxThreads),
        context_{image_.get(), io_, std::move(serial)} {
    context_.serial.resize(VIRTIO_BLK_ID_BYTES);
  }

  absl::Status status() const { return mailbox_.status(); }

  VirtioIdentity Identify() const override {
    return {.name = image_->name(),
            .type = VIRTIO_ID_BLOCK,
            .features = Bits({VIRTIO_BLK_F_SIZE_MAX, VIRTIO_BLK_F_SEG_MAX, VIRTIO_BLK_F_FLUSH,
                              image_->read_only() ? VIRTIO_BLK_F_RO : VIRTIO_BLK_F_DISCARD})};
  }

  std::string Config() const override {
    virtio_blk_config config{};
    config.capacity = image_->size() / kSectorSize;
    config.seg_max = virtio::kMaxQueueSize - 2;
    config.size_max = virtio::kMaxChainBytes / virtio::kMaxQueueSize;
    config.max_discard_sectors = BlockRequest::kMaxDiscardSectors;
    config.max_discard_seg = 1;
    config.discard_sector_alignment = 4_KiB / kSectorSize;
    return StringOf(config);
  }

  void Activate(VirtioHost& host) override {
    context_.queue = &host.queue(0);
    context_.write_through = !(host.features() & Bits({VIRTIO_BLK_F_FLUSH}));
  }

  void Serve(VirtioHost& host) override {
    if (std::exchange(replaced_, false)) host.NotifyConfigChange();
    for (bool progress = true; progress;) {
      progress = StartBatch(host);
      progress |= io_.Advance();
      context_.queue->Publish();
    }
  }

  void Watch(Poller& poller) override {
    poller.Add(io_.fd(), POLLIN, [](int) {});
    poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
  }

  void Drain(VirtioHost& /*host*/) override { AwaitIdle(); }

  std::string Save() const override { return StringOf(image_->size()); }
  absl::Status Restore(const std::string& saved) override {
    if (saved == Save()) return absl::OkStatus();
    return FailedPrecondition("{} has another size than when the snapshot was taken",
                              image_->name());
  }

  absl::Status Replace(const std::filesystem::path& path) override {
    RETURN_IF_ERROR(Flush());
    ASSIGN_OR_RETURN(image_, image_->Reopen(path));
    context_.image = image_.get();
    replaced_ = true;
    return absl::OkStatus();
  }

  absl::Status Flush() override {
    AwaitIdle();
    return image_->read_only() ? absl::OkStatus() : image_->Flush();
  }

 private:
  void AwaitIdle() {
    PollSet poller;
    while (!io_.idle()) {
      if (io_.Advance()) continue;
      Watch(poller);
      poller.Wait();
    }
  }
  bool StartBatch(VirtioHost& host) {
    int requests = 0;
    for (uint64_t bytes = 0; requests < kBatchRequests && bytes < kBatchBytes; ++requests) {
      std::optional<VirtioChain> chain = context_.queue->Pop();
      if (!chain) break;
      bytes += chain->readable_size() + chain->writable_size();
      const absl::Status started = BlockRequest::Start(context_, *std::move(chain));
      if (!started.ok()) host.Fail(started);
    }
    return requests != 0;
  }

  std::unique_ptr<DiskImage> image_;
  bool replaced_ = false;
  Mailbox mailbox_;
  AsyncIo io_;
  BlockRequest::Context context_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<BlockDevice>> OpenBlockDevice(const DiskConfig& config,
                                                             bool allow_io_uring) {
  ASSIGN_OR_RETURN(std::unique_ptr<DiskImage> image, DiskImage::Open(config));
  auto block = std::make_shared<Block>(std::move(image), config.id, allow_io_uring);
  RETURN_IF_ERROR(block->status());
  return block;
}

}  // namespace kvmcore
