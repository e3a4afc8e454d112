// The virtio network device (virtio 1.2, 5.1).
#pragma once

#include <memory>

#include "devices/built_in_device.h"
#include "devices/net/backend.h"

namespace kvmcore::net {

inline constexpr uint16_t kMaxPairs = 31;  // Of queues. With the one for control, a device's limit.

inline constexpr uint16_t kMinMtu = 68;

// `backend` takes the place of the one that `config` names.
absl::StatusOr<std::shared_ptr<BuiltInDevice>> MakeCard(std::unique_ptr<Backend> backend,
                                                        NetworkConfig config);
// Without an address in `config`, the card gets that of a machine's first.
absl::StatusOr<std::shared_ptr<BuiltInDevice>> OpenCard(const NetworkConfig& config);

// The card's own address, or else one that is locally administered and the same on every run, so
// that a DHCP server knows the guest again. `number` counts the machine's cards.
MacAddress MacOf(const NetworkConfig& config, size_t number);

}  // namespace kvmcore::net
