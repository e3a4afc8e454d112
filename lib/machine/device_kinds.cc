#include "machine/device_kinds.h"

#include "kinds_generated.h"  // Includes each devices/*/kind.h.
#include "machine/kind_in_field.h"

namespace kvmcore {

std::span<const std::unique_ptr<const ListedKind>> DeviceKinds() {
  // Saved guests count on this order, so a new kind goes at the end.
  static const std::array kinds = {
      List(block::Kind(), &MachineConfig::disks),
      List(net::Kind(), &MachineConfig::networks),
      List(vsock::Kind(), &MachineConfig::vsock),
      List(entropy::Kind(), &MachineConfig::entropy, &MachineConfig::entropy_limit),
      List(balloon::Kind(), &MachineConfig::balloon),
      List(hotplug::Kind(), &MachineConfig::hotplug),
      List(pmem::Kind(), &MachineConfig::pmem),
  };
  return kinds;
}

absl::StatusOr<const ListedKind*> FindKind(std::string_view name) {
  for (const auto& kind : DeviceKinds()) {
    if (kind->name() == name) return kind.get();
  }
  return NotFound("this kvmcore has no device of the kind {}; use a later one",
                  Quote(name.substr(0, 64)));
}

}  // namespace kvmcore
