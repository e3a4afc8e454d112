// A virtio-fs device (virtio 1.2, 5.11), and the virtiofsd that serves it. That ends with the
// device.
#pragma once

#include "kvmcore/sandbox/sandbox.h"

namespace kvmcore::sandbox {

// The guest mounts it by `tag`.
absl::StatusOr<std::shared_ptr<VirtioDevice>> OpenShare(const Share& share, const std::string& tag);

// Reads "DIR:/PATH" or "DIR:/PATH,ro".
absl::StatusOr<Share> ParseShare(const std::string& text);

}  // namespace kvmcore::sandbox
