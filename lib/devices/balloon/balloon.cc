#include "devices/balloon/balloon.h"

#include <linux/virtio_balloon.h>

#include <algorithm>
#include <cstring>

#include "base/bits.h"
#include "base/status.h"
#include "devices/balloon/kind.h"

namespace kvmcore {
namespace {

// The queues of features that we do not offer take no number.
constexpr size_t kInflate = 0;
constexpr size_t kDeflate = 1;
constexpr size_t kStats = 2;  // Then come those for hinting and for reporting.

constexpr uint16_t kMaxStats = 64;

constexpr size_t kMaxFramesPerRequest = 4096;  // Linux sends 256.
constexpr size_t kMaxRangesPerReport = 128;    // Linux sends 32.

absl::Status Inflate(VirtioHost& host, const VirtioChain& chain) {
  std::vector<uint32_t> frames;
  if (chain.readable_size() > kMaxFramesPerRequest * sizeof(uint32_t)) {
    return OutOfRange("a request names more than {} pages", kMaxFramesPerRequest);
  }
  frames.resize(chain.readable_size() / sizeof(uint32_t));
  chain.Read(0, std::as_writable_bytes(std::span(frames)));
  std::ranges::sort(frames);
  for (size_t first = 0, end = 1; first < frames.size(); first = end++) {
    while (end < frames.size() && frames[end] == frames[end - 1] + 1) ++end;
    RETURN_IF_ERROR(host.Discard({AddressOf(Gfn(frames[first])), (end - first) * kFrameSize}));
  }
  return absl::OkStatus();
}

}  // namespace

void Balloon::SetTarget(uint64_t bytes) {
  options_.target = bytes;
  config_.num_pages = bytes / kFrameSize;
}

absl::Status Balloon::SetStatsInterval(std::chrono::seconds interval) {
  if ((interval.count() > 0) != (options_.stats_interval.count() > 0)) {
    return FailedPrecondition("a balloon's statistics cannot be turned on or off once it is made");
  }
  options_.stats_interval = interval;
  return absl::OkStatus();
}

absl::Status Balloon::SetHinting(Hinting hinting) {
  if (!options_.free_page_hinting)
    return FailedPrecondition("the balloon was made without free page hinting");
  hints_.TakeFromHost(hinting);
  return absl::OkStatus();
}

Counts Balloon::counts() const {
  return {{"balloon.inflate_count", inflations_},
          {"balloon.deflate_count", deflations_},
          {"balloon.stats_updates_count", stats_updates_},
          {"balloon.free_page_hint_count", hinted_.ranges},
          {"balloon.free_page_hint_freed", hinted_.bytes},
          {"balloon.free_page_report_count", reported_.ranges},
          {"balloon.free_page_report_freed", reported_.bytes}};
}

void Balloon::Describe(DeviceRecord& record) const { record = balloon::Kind().Split(options_); }

BalloonStatus Balloon::status() const {
  BalloonStatus status = {.target = config_.num_pages * kFrameSize,
                          .actual = config_.actual * kFrameSize,
                          .guest_stats = stats_,
                          .hosts_hint_command = hints_.hosts_command};
  if (hints_.guests_command != HintRun::kNone) status.guests_hint_command = hints_.guests_command;
  return status;
}

VirtioIdentity Balloon::Identify() const {
  VirtioIdentity identity = {.name = "the balloon", .type = VIRTIO_ID_BALLOON, .queues = 2};
  if (options_.deflate_on_oom) identity.features |= Bits({VIRTIO_BALLOON_F_DEFLATE_ON_OOM});
  if (options_.stats_interval.count() > 0) {
    identity.features |= Bits({VIRTIO_BALLOON_F_STATS_VQ});
    ++identity.queues;
  }
  if (options_.free_page_hinting) {
    identity.features |= Bits({VIRTIO_BALLOON_F_FREE_PAGE_HINT});
    ++identity.queues;
  }
  if (options_.free_page_reporting) {
    identity.features |= Bits({VIRTIO_BALLOON_F_REPORTING});
    ++identity.queues;
  }
  return identity;
}

void Balloon::Serve(VirtioHost& host) {
  // Discarding is slow, so a turn takes one request of each kind.
  absl::Status status;
  busy_ = false;
  if (std::optional<VirtioChain> chain = host.queue(kInflate).Pop()) {
    status = Inflate(host, *chain);
    host.queue(kInflate).Push(*std::move(chain), 0);
    inflations_ += 1;
    busy_ = true;
  }
  std::vector<GuestRange> ranges;
  size_t next_queue = kStats;
  if (host.features() & Bits({VIRTIO_BALLOON_F_STATS_VQ})) {
    ServeStats(host);
    ++next_queue;
  }
  if (host.features() & Bits({VIRTIO_BALLOON_F_FREE_PAGE_HINT})) {
    status.Update(TakeHint(host, host.queue(next_queue++)));
  }
  if (host.features() & Bits({VIRTIO_BALLOON_F_REPORTING})) {
    VirtioQueue& reports = host.queue(next_queue);
    if (std::optional<VirtioChain> chain = reports.PopRanges(ranges)) {
      status.Update(Free(host, ranges, reported_));
      reports.Push(*std::move(chain), 0);
      busy_ = true;
    }
  }
  // A page comes back when the guest touches it.
  while (std::optional<VirtioChain> chain = host.queue(kDeflate).PopRanges(ranges)) {
    host.queue(kDeflate).Push(*std::move(chain), 0);
    deflations_ += 1;
  }
  if (!status.ok()) host.Fail(status);
  if (std::exchange(announced_, Requests()) != Requests()) host.NotifyConfigChange();
}

absl::Status Balloon::Free(VirtioHost& host, const std::vector<GuestRange>& ranges, Freed& freed) {
  if (ranges.size() > kMaxRangesPerReport) {
    return OutOfRange("a report has more than {} ranges", kMaxRangesPerReport);
  }
  for (const GuestRange& range : ranges) {
    RETURN_IF_ERROR(host.Discard(range));
    freed.ranges += 1;
    freed.bytes += range.size;
  }
  return absl::OkStatus();
}

// A request is either the guest's command, or pages, which must not be fetched.
absl::Status Balloon::TakeHint(VirtioHost& host, VirtioQueue& queue) {
  std::vector<GuestRange> ranges;
  std::optional<VirtioChain> chain = queue.PopRanges(ranges);
  if (!chain) return absl::OkStatus();
  absl::Status status;
  uint32_t command = 0;
  if (ranges.size() == 1 && ranges[0].size == sizeof(command)) {
    queue.PutBack(*std::move(chain));
    chain = queue.Pop();
    if (!chain) return absl::OkStatus();
    chain->Read(0, WritableBytesOf(command));
    hints_.TakeFromGuest(command);
  } else if (hints_.is_under_way()) {
    status = Free(host, ranges, hinted_);
  }
  queue.Push(*std::move(chain), 0);
  busy_ = true;
  return status;
}

void Balloon::ServeStats(VirtioHost& host) {
  if (Clock::now() >= stats_time_ + options_.stats_interval) Drain(host);
  if (stats_buffer_) return;
  stats_buffer_ = host.queue(kStats).Pop();
  stats_time_ = Clock::now();
  if (stats_buffer_) stats_updates_ += 1;
  virtio_balloon_stat stat{};
  for (size_t i = 0; stats_buffer_ && i < kMaxStats; ++i) {
    if (stats_buffer_->Read(i * sizeof(stat), WritableBytesOf(stat)) != sizeof(stat)) break;
    if (stat.tag < kMaxStats) stats_[uint16_t{stat.tag}] = stat.val;
  }
}

void Balloon::Drain(VirtioHost& host) {
  if (stats_buffer_) host.queue(kStats).Push(*std::move(stats_buffer_), 0);
  stats_buffer_.reset();
}

void Balloon::Watch(Poller& poller) {
  if (busy_) poller.WakeWithin({});
  if (stats_buffer_) {
    poller.WakeWithin(std::chrono::ceil<std::chrono::milliseconds>(
        stats_time_ + options_.stats_interval - Clock::now()));
  }
}

std::string Balloon::Config() const {
  return StringOf(config_) + (options_.free_page_hinting ? StringOf(hints_.hosts_command) : "");
}

void Balloon::Reset() {
  config_.actual = 0;
  hints_.guests_command = HintRun::kNone;
}

std::string Balloon::Save() const {
  return StringOf(config_) + (options_.free_page_hinting ? StringOf(hints_) : "");
}

void Balloon::WriteConfig(size_t offset, std::span<const std::byte> bytes) {
  if (offset >= sizeof(config_.num_pages) && offset + bytes.size() <= sizeof(config_))
    std::ranges::copy(bytes, &WritableBytesOf(config_)[offset]);
}

absl::Status Balloon::Restore(const std::string& saved) {
  if (saved.size() != Save().size()) return InvalidArgument("the balloon's state is damaged");
  const std::span<const std::byte> bytes = std::as_bytes(std::span(saved));
  std::ranges::copy(bytes.first(sizeof(config_)), WritableBytesOf(config_).begin());
  std::ranges::copy(bytes.subspan(sizeof(config_)), WritableBytesOf(hints_).begin());
  announced_.reset();  // The guest may not have heard of them.
  return absl::OkStatus();
}

}  // namespace kvmcore
