#include "devices/block/vhost_user_disk.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>
#include <poll.h>

#include <algorithm>
#include <list>

#include "base/bits.h"
#include "devices/virtio/ring_lender.h"
#include "devices/virtio/vhost_user_link.h"

namespace kvmcore {
namespace {

// Those that need nothing of us.
constexpr uint64_t kPassedFeatures =
    Bits({VIRTIO_BLK_F_SIZE_MAX, VIRTIO_BLK_F_SEG_MAX, VIRTIO_BLK_F_GEOMETRY, VIRTIO_BLK_F_RO,
          VIRTIO_BLK_F_BLK_SIZE, VIRTIO_BLK_F_FLUSH, VIRTIO_BLK_F_TOPOLOGY, VIRTIO_BLK_F_MQ,
          VIRTIO_BLK_F_DISCARD, VIRTIO_BLK_F_WRITE_ZEROES});

// Backends refuse to give more than they know of.
constexpr size_t kKnownConfigSize = offsetof(virtio_blk_config, write_zeroes_may_unmap) + 1;

// Its thread passes notifications on in both directions.
class VhostUserDisk final : public BuiltInDevice {
 public:
  VhostUserDisk(std::unique_ptr<VhostUserLink> link, const virtio_blk_config& config)
      : link_(std::move(link)), config_(config) {}

  VirtioIdentity Identify() const override {
    return {.name = link_->name(),
            .type = VIRTIO_ID_BLOCK,
            .queues = config_.num_queues,
            .features = link_->features() & kPassedFeatures};
  }
  std::string Config() const override { return StringOf(config_); }
  bool shares_memory() const override { return true; }
  void OnPlugged(const Surroundings& surroundings) override {
    memory_ = &surroundings.spare_ram.memory;
  }

  void Activate(VirtioHost& host) override {
    host_ = &virtio::RingLender::Of(host);
    for (uint32_t index = 0; index < config_.num_queues; ++index) {
      if (host_->ring(index).ready) rings_.push_back({.index = index});
    }
  }

  void Serve(VirtioHost& host) override {
    const absl::Status started = is_started_ ? absl::OkStatus() : Start();
    if (!started.ok()) {
      host.Fail(started);
      return;
    }
    // A turn that an answer caused may be for a request too, since there is one doorbell for all.
    for (const VhostUserLink::Ring& ring : rings_) ring.kick.Signal();
  }

  void Watch(Poller& poller) override {
    for (const VhostUserLink::Ring& ring : rings_) {
      poller.Add(ring.call.fd(), POLLIN, [this, &ring](int) {
        if (ring.call.Clear()) host_->Interrupt(ring.index);
      });
    }
    poller.Add(link_->fd(), POLLRDHUP,
               [this](int) { host_->Fail(FailedPrecondition("it has gone")); });
  }

  void Drain(VirtioHost& host) override {
    if (!std::exchange(is_started_, false)) return;
    for (VhostUserLink::Ring& ring : rings_) {
      const absl::Status stopped = link_->StopRing(ring);
      if (stopped.ok()) continue;
      host.Fail(stopped);
      return;
    }
  }

  void Reset() override { rings_.clear(); }

 private:
  absl::Status Start() {
    is_started_ = true;
    RETURN_IF_ERROR(link_->SetFeatures(host_->features()));
    RETURN_IF_ERROR(link_->ShareMemory(*memory_));
    for (const VhostUserLink::Ring& ring : rings_) {
      RETURN_IF_ERROR(ring.kick.status());
      RETURN_IF_ERROR(ring.call.status());
      RETURN_IF_ERROR(link_->StartRing(ring, host_->ring(ring.index), *memory_));
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<VhostUserLink> link_;
  const virtio_blk_config config_;
  const GuestMemory* memory_ = nullptr;
  virtio::RingLender* host_ = nullptr;
  std::list<VhostUserLink::Ring> rings_;
  bool is_started_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenVhostUserDisk(const DiskConfig& config) {
  ASSIGN_OR_RETURN(std::unique_ptr<VhostUserLink> link, VhostUserLink::Connect(config.vhost_user));
  virtio_blk_config space{};
  RETURN_IF_ERROR(link->ReadConfig(WritableBytesOf(space).first(kKnownConfigSize)));

  const bool has_queues = HasBit(link->features(), VIRTIO_BLK_F_MQ);
  const uint64_t offered =
      has_queues ? std::min<uint64_t>(space.num_queues, link->max_queues()) : 1;
  space.num_queues = std::max<uint64_t>(std::min<uint64_t>(offered, config.queues), 1);
  space.seg_max = std::min<uint32_t>(space.seg_max, virtio::kMaxQueueSize - 2);
  return std::make_shared<VhostUserDisk>(std::move(link), space);
}

}  // namespace kvmcore
