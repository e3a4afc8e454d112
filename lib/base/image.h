// The two ends of every move of a guest's bytes: an image to read them from, and a sink to write
// them to. `snapshot::Copy` joins any of the one to any of the other. Thread-safe.
#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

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
  // The same with no copy, if the bytes lie in memory: it points the window's buffer at them.
  virtual absl::StatusOr<bool> LendWindow(Window& /*window*/) const { return false; }
};

// Bytes that a guest may be writing. What is read of them is right unless it is among the next
// changes.
class LiveImage : public Image {
 public:
  // The whole frames that were written since the last call, or since this was made. Not while
  // anyone is reading.
  virtual absl::StatusOr<std::vector<Extent>> TakeChanges() = 0;
};

class Sink {
 public:
  virtual ~Sink() = default;

  // Takes the frames of `window.frames`, of which none is zeros, and hears that those of `zeros`
  // are. Windows come in any order, from several threads at once. It may overwrite the buffer. A
  // window may come again once the call for it has returned, and the frames that it then names
  // replace the earlier ones.
  virtual absl::Status WriteWindow(Window& window, const FrameMask& zeros) = 0;
  // Whether writing to it now would take about as long as a copy in memory.
  virtual bool is_quick() const { return false; }
  // Whether it takes a lent buffer, which it must not write, and whose bytes may change meanwhile.
  virtual bool borrows() const { return false; }
};

}  // namespace kvmcore
