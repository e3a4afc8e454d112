#include "devices/block/vhost_user_disk.h"

#include <linux/virtio_blk.h>
#include <linux/virtio_ids.h>

#include <algorithm>

#include "base/bits.h"
#include "devices/virtio/vhost_user_device.h"

namespace kvmcore {
namespace {

// Those that need nothing of us.
constexpr uint64_t kPassedFeatures =
    Bits({VIRTIO_BLK_F_SIZE_MAX, VIRTIO_BLK_F_SEG_MAX, VIRTIO_BLK_F_GEOMETRY, VIRTIO_BLK_F_RO,
          VIRTIO_BLK_F_BLK_SIZE, VIRTIO_BLK_F_FLUSH, VIRTIO_BLK_F_TOPOLOGY, VIRTIO_BLK_F_MQ,
          VIRTIO_BLK_F_DISCARD, VIRTIO_BLK_F_WRITE_ZEROES});

// Backends refuse to give more than they know of.
constexpr size_t kKnownConfigSize = offsetof(virtio_blk_config, write_zeroes_may_unmap) + 1;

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
  VirtioIdentity identity = {.name = link->name(),
                             .type = VIRTIO_ID_BLOCK,
                             .queues = space.num_queues,
                             .features = link->features() & kPassedFeatures};
  return MakeVhostUserDevice(std::move(link), std::move(identity), StringOf(space));
}

}  // namespace kvmcore
