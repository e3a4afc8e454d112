// A sandbox's root as a disk image. Whatever else it is given as is converted, once.
#pragma once

#include "kvmcore/sandbox/sandbox.h"
#include "sandbox/images/image_config.h"
#include "sandbox/images/shelf.h"

namespace kvmcore::sandbox {

struct RootImage {
  static absl::StatusOr<RootImage> For(const Shelf& shelf, const SandboxConfig& config);

  std::filesystem::path path;
  ImageConfig config = {};
};

}  // namespace kvmcore::sandbox
