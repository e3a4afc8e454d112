// The virtio network device (virtio 1.2, 5.1).
#pragma once

#include <memory>

#include "devices/net/backend.h"

namespace kvmcore::net {

std::shared_ptr<VirtioDevice> MakeCard(std::unique_ptr<Backend> backend, const MacAddress& mac);
absl::StatusOr<std::shared_ptr<VirtioDevice>> OpenCard(const NetworkConfig& config, size_t number);

// The card's own address, or else one that is locally administered and the same on every run, so
// that a DHCP server knows the guest again. `number` counts the machine's cards.
MacAddress MacOf(const NetworkConfig& config, size_t number);

}  // namespace kvmcore::net
