// Where free page hinting (virtio 1.2, 5.5.6.5) stands between the host and the guest. It is saved
// as it is. Plain data.
#pragma once

#include <linux/virtio_balloon.h>

#include <algorithm>
#include <cstdint>

#include "kvmcore/devices/config.h"

namespace kvmcore {

struct HintRun {
  static constexpr uint32_t kFirstId = VIRTIO_BALLOON_CMD_ID_DONE + 1;
  static constexpr uint32_t kNone = UINT32_MAX;

  void TakeFromHost(Hinting hinting) {
    if (hinting == Hinting::kStop) {
      hosts_command = VIRTIO_BALLOON_CMD_ID_DONE;
      return;
    }
    latest_id = latest_id + 1 == kNone ? kFirstId : std::max(latest_id + 1, kFirstId);
    hosts_command = latest_id;
    ends_by_itself = hinting == Hinting::kOnce ? 1 : 0;
  }

  void TakeFromGuest(uint32_t command) {
    const bool has_named_them_all = is_under_way() && command == VIRTIO_BALLOON_CMD_ID_STOP;
    if (has_named_them_all && ends_by_itself != 0) hosts_command = VIRTIO_BALLOON_CMD_ID_DONE;
    guests_command = command;
  }

  // At any other time, the guest may be using a page that it has named.
  bool is_under_way() const { return hosts_command >= kFirstId && guests_command == hosts_command; }

  uint32_t hosts_command = VIRTIO_BALLOON_CMD_ID_STOP;
  uint32_t guests_command = kNone;
  uint32_t latest_id = 0;
  uint32_t ends_by_itself = 0;
};

}  // namespace kvmcore
