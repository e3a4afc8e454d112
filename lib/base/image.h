// The two ends of every move of a guest's bytes: an image to read them from, and a sink to write
// them to. `snapshot::Copy` joins any of the one to any of the other. Thread-safe.
#pragma once

#include <cstdint>

#include "base/window.h"

namespace kvmcore {

// Bytes that do not change while they are read, such as a snapshot's memory or a frozen guest's.
class Image {
 public:
  virtual ~Image() = default;

  virtual uint64_t size() const = 0;
  // Puts the frames of `window.frames` in the window's buffer. A frame that it knows to be zeros it
  // may instead drop from `window.frames`, and leave that part of the buffer as it is.
  virtual absl::Status ReadWindow(Window& window) const = 0;
};

class Sink {
 public:
  virtual ~Sink() = default;

  // Takes the frames of `window.frames`, of which none is zeros, and hears that those of `zeros`
  // are. Windows come in any order, from several threads at once. It may overwrite the buffer.
  virtual absl::Status WriteWindow(Window& window, const FrameMask& zeros) = 0;
};

}  // namespace kvmcore
