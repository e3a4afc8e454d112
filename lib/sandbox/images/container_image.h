// One image of a bundle, as the OCI image specification or `docker save` describes it. It is
// untrusted.
#pragma once

#include "sandbox/images/bundle.h"
#include "sandbox/images/image_config.h"

namespace kvmcore::sandbox {

struct ContainerImage {
  // The one for this host. `tag` may be empty if there is only one.
  static absl::StatusOr<ContainerImage> In(const Bundle& bundle, const std::string& tag);

  std::vector<std::filesystem::path> layers;  // The lowest first.
  std::string config;                         // As JSON.
};

// Takes `ContainerImage::config`.
absl::StatusOr<ImageConfig> ParseImageConfig(const std::string& text);

}  // namespace kvmcore::sandbox
