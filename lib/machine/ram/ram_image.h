// A machine's RAM, as an image that can be copied anywhere. Thread-safe, but for `TakeChanges`.
#pragma once

#include <functional>
#include <vector>

#include "base/image.h"
#include "machine/ram/backing.h"
#include "machine/ram/dirty_logging.h"
#include "machine/ram/layout.h"

namespace kvmcore {

class RamImage final : public LiveImage {
 public:
  struct Parts {
    const GuestMemory& memory;
    const RamLayout& layout;
    const RamBacking& backing;
    std::function<absl::Status()> go_on;  // It is asked before each read, and its error ends that.
  };

  // `log` may be null if the machine is frozen. Fails if the memory has a slot that is not the
  // machine's own.
  static absl::StatusOr<RamImage> Of(Parts parts, std::unique_ptr<DirtyLogging::Holder> log);

  uint64_t size() const override { return parts_.backing.host().size(); }
  absl::Status ReadWindow(Window& window) const override;
  absl::StatusOr<bool> LendWindow(Window& window) const override;
  absl::StatusOr<std::vector<Extent>> TakeChanges() override;
  const std::vector<Extent>& all_changes_taken() const { return all_changes_taken_; }
  // It goes on from the last `TakeChanges`.
  std::unique_ptr<DirtyLogging::Holder> ReleaseLog() { return std::move(log_); }

  // The parts that may not be zeros. What the guest has not plugged reads as zeros.
  std::vector<Extent> Occupied() const {
    return Intersection(plugged_, parts_.backing.OccupiedWindows());
  }
  // The parts of those that may differ from what they held at first.
  absl::StatusOr<std::vector<Extent>> Touched() const;
  // The parts that do differ from `origin`, which the memory was mapped from or has been forked
  // into. `origins_data` is where that may not be zeros, if the backing would not know.
  absl::StatusOr<std::vector<Extent>> ChangedSince(const Image& origin,
                                                   std::span<const Extent> origins_data = {}) const;

 private:
  RamImage(Parts parts, std::unique_ptr<DirtyLogging::Holder> log)
      : parts_(std::move(parts)), log_(std::move(log)) {}

  absl::Status FindWhatIsPlugged();

  bool IsPlugged(const Window& window) const;
  // Joins what `pick` chooses of each window in `extents`.
  absl::StatusOr<std::vector<Extent>> Select(
      std::span<const Extent> extents,
      absl::FunctionRef<absl::StatusOr<FrameMask>(Window&)> pick) const;

  Parts parts_;
  std::unique_ptr<DirtyLogging::Holder> log_;
  std::vector<Extent> plugged_;
  std::vector<Extent> all_changes_taken_;
};

}  // namespace kvmcore
