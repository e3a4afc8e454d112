// Mappings in the guest's tables, laid out as "ITS Table ABI REV0" in Linux's
// Documentation/virt/kvm/devices/arm-vgic-its.rst.
#pragma once

#include <absl/status/status.h>

#include "its/commands.h"

namespace kvmcore {

absl::Status SaveTables(const ItsParts& its);

// Into an ITS with no mappings. The tables are untrusted, and pass the checks that commands do.
absl::Status RestoreTables(const ItsParts& its);

}  // namespace kvmcore
