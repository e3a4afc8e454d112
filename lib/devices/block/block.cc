#include "devices/block/block.h"

#include <linux/virtio_blk.h>

#include <atomic>
#include <bit>

#include "base/bits.h"
#include "base/poll_set.h"
#include "base/status.h"
#include "devices/block/cached_reads.h"
#include "devices/block/kind.h"
#include "devices/block/open.h"
#include "devices/block/request.h"
#include "devices/virtio/state.h"

namespace kvmcore {
namespace {

constexpr size_t kMaxThreads = 16;
constexpr uint64_t kErrorsAlwaysReported = 8;
// The kernel copies cached data while it takes a batch. Small ones let the driver refill meanwhile.
constexpr int kBatchRequests = 16;
constexpr uint64_t kBatchBytes = 256_KiB;

class Block final : public BlockDevice {
 public:
  Block(std::unique_ptr<DiskBackend> image, const DiskConfig& config, bool allow_io_uring)
      : config_(config),
        image_(std::move(image)),
        io_(mailbox_, allow_io_uring, kMaxThreads),
        context_{.image = image_.get(),
                 .io = io_,
                 .serial = config.id,
                 .on_error = std::bind_front(&Block::ReportError, this),
                 .on_full = std::bind_front(&Block::Stall, this)} {
    context_.serial.resize(VIRTIO_BLK_ID_BYTES);
  }

  absl::Status status() const { return mailbox_.status(); }

  VirtioIdentity Identify() const override {
    uint64_t features = Bits({VIRTIO_BLK_F_SIZE_MAX, VIRTIO_BLK_F_SEG_MAX, VIRTIO_BLK_F_FLUSH});
    features |= image_->read_only() ? Bits({VIRTIO_BLK_F_RO})
                                    : Bits({VIRTIO_BLK_F_DISCARD, VIRTIO_BLK_F_WRITE_ZEROES});
    if (queue_count() > 1) features |= Bits({VIRTIO_BLK_F_MQ});
    return {.name = image_->name(),
            .type = VIRTIO_ID_BLOCK,
            .queues = queue_count(),
            .features = features};
  }

  std::string Config() const override {
    virtio_blk_config config{};
    config.capacity = image_->size() / kSectorSize;
    config.seg_max = virtio::kMaxQueueSize - 2;
    config.size_max = virtio::kMaxChainBytes / virtio::kMaxQueueSize;
    config.max_discard_sectors = BlockRequest::kMaxDiscardSectors;
    config.max_discard_seg = 1;
    config.discard_sector_alignment = 4_KiB / kSectorSize;
    config.max_write_zeroes_sectors = BlockRequest::kMaxDiscardSectors;
    config.max_write_zeroes_seg = 1;
    config.write_zeroes_may_unmap = 1;
    config.num_queues = queue_count();
    return StringOf(config);
  }

  void Activate(VirtioHost& host) override {
    context_.write_through = !(host.features() & Bits({VIRTIO_BLK_F_FLUSH}));
  }

  void Serve(VirtioHost& host) override {
    if (std::exchange(replaced_, false)) host.NotifyConfigChange();
    if (std::exchange(retrying_, false)) {
      for (auto& [queue, chain] : std::exchange(stalled_, {}))
        Start(host, *queue, std::move(chain));
    }
    for (bool progress = true; progress;) {
      progress = false;
      for (size_t i = 0, first = first_queue_; i < queue_count() && stalled_.empty(); ++i)
        progress |= StartBatch(host, (first + i) % queue_count());
      progress |= io_.Advance();
      for (size_t i = 0; i < queue_count(); ++i) host.queue(i).Publish();
    }
  }

  void Watch(Poller& poller) override {
    poller.Add(io_.fd(), POLLIN, [](int) {});
    poller.Add(mailbox_.fd(), POLLIN, [this](int) { mailbox_.Drain(); });
    limiter_.Watch(poller);
  }

  void Drain(VirtioHost& /*host*/) override { AwaitIdle(); }
  void Reset() override { stalled_.clear(); }

  std::string Save() const override {
    return StringOf(DiskState{.size = image_->size(), .modified = image_->modified()});
  }
  absl::Status Restore(const std::string& saved) override {
    const std::optional<DiskState> state = DiskState::Decode(saved);
    if (state && state->size == image_->size()) return absl::OkStatus();
    return FailedPrecondition("{} has another size than when the snapshot was taken",
                              image_->name());
  }

  void OnPlugged(const Surroundings& surroundings) override {
    on_error_ = surroundings.on_error;
    on_no_room_ = surroundings.on_no_room;
  }
  void Describe(DeviceRecord& record) const override {
    DiskConfig now = config_;
    now.rate_limit = limiter_.limit();
    record = block::Kind().Split(now);
  }
  RateLimiter* limiter(Traffic traffic) override {
    return traffic == Traffic::kDisk ? &limiter_ : nullptr;
  }

  Counts counts() const override {
    const BlockRequest::Totals& totals = context_.totals;
    return {{"block.read_count", totals.reads + cached_reads_.reads_served()},
            {"block.read_bytes", totals.read_bytes + cached_reads_.bytes_served()},
            {"block.write_count", totals.writes},
            {"block.write_bytes", totals.written_bytes},
            {"block.flush_count", totals.flushes},
            {"block.invalid_reqs_count", totals.invalid},
            {"block.execute_fails", errors_},
            {"block.rate_limiter_throttled_events", limiter_.times_throttled()}};
  }

  DiskStats stats() const override { return {.errors = errors_, .stalls = stalls_}; }

  std::shared_ptr<DiskBackend> image() const override { return image_; }

  std::shared_ptr<WriteLog> StartWriteLog() override { return context_.write_logs.Start(); }
  void NoteWritten(Extent extent) override { context_.write_logs.Add(extent); }

  // A failing image is the likeliest reason for a new one, so its failure is only reported.
  void Replace(std::shared_ptr<DiskBackend> image, const std::filesystem::path& path) override {
    AwaitIdle();
    if (const absl::Status flushed = image_->Flush(); !flushed.ok()) ReportError(flushed);
    image_ = std::move(image);
    config_.path = path;
    context_.image = image_.get();
    context_.write_logs.Break();
    replaced_ = true;
  }

  // Writes that an earlier flush lost are gone with or without a snapshot, and do not prevent one.
  absl::Status PrepareToSave() override {
    AwaitIdle();
    const absl::Status flushed = image_->Flush();
    if (!flushed.ok()) ReportError(flushed);
    return absl::IsDataLoss(flushed) ? absl::OkStatus() : flushed;
  }

  void OnResume() override { retrying_ = !stalled_.empty(); }

 private:
  struct Stalled {
    VirtioQueue* queue;
    VirtioChain chain;
  };

  uint16_t queue_count() const { return std::max<uint16_t>(config_.queues, 1); }

  // Ever more rarely, or a guest could fill the log. An aborted read may have to end the run.
  void ReportError(const absl::Status& error) {
    const uint64_t count = ++errors_;
    const bool is_due = count <= kErrorsAlwaysReported || std::has_single_bit(count);
    if ((is_due || absl::IsAborted(error)) && on_error_) on_error_(error);
  }

  void Stall(const absl::Status& error, VirtioQueue& queue, VirtioChain chain) {
    stalled_.push_back({.queue = &queue, .chain = std::move(chain)});
    if (stalled_.size() > 1) return;
    ++stalls_;
    if (on_no_room_) on_no_room_(error);
  }

  void Start(VirtioHost& host, VirtioQueue& queue, VirtioChain chain) {
    const absl::StatusOr<uint64_t> bytes = BlockRequest::Start(context_, queue, std::move(chain));
    if (!bytes.ok()) host.Fail(bytes.status());
    limiter_.Charge(bytes.value_or(0));
  }

  void AwaitIdle() {
    PollSet poller;
    while (!io_.idle()) {
      if (io_.Advance()) continue;
      Watch(poller);
      poller.Wait();
    }
  }

  bool StartBatch(VirtioHost& host, size_t index) {
    VirtioQueue& queue = host.queue(index);
    if (!limiter_.is_on() && cached_reads_.Serve(*image_, queue) != 0) return true;
    int requests = 0;
    for (uint64_t bytes = 0; requests < kBatchRequests && bytes < kBatchBytes; ++requests) {
      std::optional<VirtioChain> chain = limiter_.Pop(queue);
      if (!chain) break;

      first_queue_ = index + 1;
      bytes += chain->readable_size() + chain->writable_size();
      Start(host, queue, *std::move(chain));
    }
    return requests != 0;
  }

  DiskConfig config_;
  RateLimiter limiter_{config_.rate_limit};
  size_t first_queue_ = 0;  // They take turns, or one could use up all of a limit.
  std::shared_ptr<DiskBackend> image_;
  std::function<void(const absl::Status&)> on_error_;
  std::function<void(const absl::Status&)> on_no_room_;
  std::atomic<uint64_t> errors_ = 0;
  std::atomic<uint64_t> stalls_ = 0;
  std::vector<Stalled> stalled_;  // The requests for which the host had no room.
  bool retrying_ = false;
  bool replaced_ = false;
  Mailbox mailbox_;
  AsyncIo io_;
  CachedReads cached_reads_{io_};
  BlockRequest::Context context_;
};

}  // namespace

std::optional<DiskState> DiskState::Decode(const std::string& saved) {
  DiskState state;
  if (saved.size() != sizeof(state) && saved.size() != sizeof(state.size)) return std::nullopt;
  std::ranges::copy(std::as_bytes(std::span(saved)), WritableBytesOf(state).begin());
  return state;
}

absl::StatusOr<std::shared_ptr<BlockDevice>> OpenBlockDevice(const DiskConfig& config,
                                                             bool allow_io_uring) {
  ASSIGN_OR_RETURN(std::unique_ptr<DiskBackend> image, OpenBackend(config));
  return MakeBlockDevice(std::move(image), config, allow_io_uring);
}

absl::StatusOr<std::shared_ptr<BlockDevice>> MakeBlockDevice(std::unique_ptr<DiskBackend> image,
                                                             const DiskConfig& config,
                                                             bool allow_io_uring) {
  auto block = std::make_shared<Block>(std::move(image), config, allow_io_uring);
  RETURN_IF_ERROR(block->status());
  return block;
}

}  // namespace kvmcore
