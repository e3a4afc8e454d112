// A device whose rings another process serves. Its thread passes notifications on in both
// directions.
#pragma once

#include "devices/built_in_device.h"
#include "devices/virtio/vhost_user_link.h"

namespace kvmcore {

// `config` is the device's configuration space.
std::shared_ptr<BuiltInDevice> MakeVhostUserDevice(std::unique_ptr<VhostUserLink> link,
                                                   VirtioIdentity identity, std::string config);

}  // namespace kvmcore
