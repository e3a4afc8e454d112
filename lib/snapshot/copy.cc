#include "snapshot/copy.h"

#include "snapshot/sweep.h"

namespace kvmcore::snapshot {
namespace {

void DropZeros(Window& window) {
  for (size_t i = 0; i < window.frames.size(); ++i) {
    if (window.frames[i] && AllZeros({window.buffer + i * kFrameSize, kFrameSize})) {
      window.frames[i] = false;
    }
  }
}

}  // namespace

absl::Status Copy(const Image& from, std::span<const Extent> extents, Sink& to,
                  const Progress& progress) {
  return Sweep(extents, progress, [&](Window& window) {
    const FrameMask asked = window.frames;
    RETURN_IF_ERROR(from.ReadWindow(window));
    DropZeros(window);
    const FrameMask zeros = asked & ~window.frames;
    return to.WriteWindow(window, zeros);
  });
}

}  // namespace kvmcore::snapshot
