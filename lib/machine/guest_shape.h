// All that a guest can see of its machine. It is saved in a snapshot, and is untrusted when it
// comes from one. Plain data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kvmcore/machine/config.h"

namespace kvmcore {

struct DeviceKey {
  std::string kind;
  std::string id;

  auto operator<=>(const DeviceKey&) const = default;
};

struct DeviceShape {
  DeviceKey key;
  std::string settings;  // As `DeviceRecord::shape`.
};

struct GuestShape {
  uint32_t vcpus = 0;
  uint64_t memory = 0;
  PageSize page_size = PageSize::kBase;
  ItsKind its = ItsKind::kKernel;
  bool keyboard = false;
  Transport transport = Transport::kPci;
  std::optional<std::string> cmdline = {};  // Version 1 snapshots do not say.
  // In the order in which the guest finds them. An embedder's own follow, and are not listed.
  std::vector<DeviceShape> devices = {};
  bool smt = false;
};

}  // namespace kvmcore
