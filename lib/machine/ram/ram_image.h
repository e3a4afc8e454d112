// A frozen machine's RAM, as an image that can be copied anywhere. Thread-safe.
#pragma once

#include <functional>
#include <vector>

#include "base/image.h"
#include "machine/ram/backing.h"
#include "machine/ram/layout.h"

namespace kvmcore {

class RamImage final : public Image {
 public:
  // `go_on` is asked before each window is read, and its error ends the read. Fails if `memory` has
  // a slot that is not the machine's own.
  static absl::StatusOr<RamImage> Of(const GuestMemory& memory, const RamLayout& layout,
                                     const RamBacking& backing,
                                     std::function<absl::Status()> go_on);

  uint64_t size() const override { return backing_.host().size(); }
  absl::Status ReadWindow(Window& window) const override;

  // The parts that have slots. The rest, which the guest has not plugged, reads as zeros.
  const std::vector<Extent>& plugged() const { return plugged_; }
  // The parts of those that may differ from what they held at first.
  absl::StatusOr<std::vector<Extent>> Touched() const;

 private:
  RamImage(const RamBacking& backing, std::vector<Extent> plugged,
           std::function<absl::Status()> go_on)
      : backing_(backing), plugged_(std::move(plugged)), go_on_(std::move(go_on)) {}

  bool IsPlugged(const Window& window) const;

  const RamBacking& backing_;
  std::vector<Extent> plugged_;
  std::function<absl::Status()> go_on_;
  Pagemap pagemap_;
};

}  // namespace kvmcore
