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

  // The parts that may not be zeros. What the guest has not plugged reads as zeros.
  std::vector<Extent> Occupied() const {
    return Intersection(plugged_, backing_.OccupiedWindows());
  }
  // The parts of those that may differ from what they held at first.
  absl::StatusOr<std::vector<Extent>> Touched() const;
  // The parts that do differ from `origin`, which is what the memory held at first.
  absl::StatusOr<std::vector<Extent>> ChangedSince(const Image& origin) const;

 private:
  RamImage(const RamBacking& backing, std::vector<Extent> plugged,
           std::function<absl::Status()> go_on)
      : backing_(backing), plugged_(std::move(plugged)), go_on_(std::move(go_on)) {}

  bool IsPlugged(const Window& window) const;
  // Joins what `pick` chooses of each window in `extents`.
  absl::StatusOr<std::vector<Extent>> Select(
      std::span<const Extent> extents,
      absl::FunctionRef<absl::StatusOr<FrameMask>(Window&)> pick) const;

  const RamBacking& backing_;
  std::vector<Extent> plugged_;
  std::function<absl::Status()> go_on_;
};

}  // namespace kvmcore
