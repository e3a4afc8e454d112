// Moves bytes from an image to a sink.
#pragma once

#include <span>

#include "base/image.h"
#include "kvmcore/snapshot/files.h"

namespace kvmcore::snapshot {

// Reads the window, and moves the frames that are zeros from `window.frames` to the result.
absl::StatusOr<FrameMask> ReadAndFindZeros(const Image& from, Window& window);

// Copies `extents`, which are whole frames, on as many threads as the host has CPUs for.
absl::Status Copy(const Image& from, std::span<const Extent> extents, Sink& to,
                  const Progress& progress = {});

struct CopyJob {
  const Image& from;
  std::vector<Extent> extents;
  Sink& to;
};

// One after another, with the progress of them all.
absl::Status CopyAll(std::span<const CopyJob> jobs, const Progress& progress);

}  // namespace kvmcore::snapshot
