// One device of any kind, in the form in which a machine keeps it. Plain data.
#pragma once

#include <string>

namespace kvmcore {

// Only the device's kind can read the last two, which are tables of its own schema.
struct DeviceRecord {
  std::string id = {};       // Empty for a kind of which a machine has only one.
  std::string shape = {};    // What the guest sees of it, such as whether a disk is read-only.
  std::string binding = {};  // What the host lends it, such as that disk's image.
};

}  // namespace kvmcore
