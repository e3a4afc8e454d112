// Copies images that are being written, so that their sinks end with the bytes of one instant.
//
// Each round copies what was written during the one before, and the last is made while the writer
// is held. A copy of a guest that is held throughout is that last round alone. For one thread.
#pragma once

#include <memory>
#include <vector>

#include "base/image.h"
#include "kvmcore/snapshot/files.h"
#include "snapshot/staging.h"

namespace kvmcore::snapshot {

class LiveCopy {
 public:
  explicit LiveCopy(Progress progress) : progress_(std::move(progress)) {}

  // `extents` are what the sink needs beside the image's changes. Both outlive this.
  void Add(LiveImage& from, std::vector<Extent> extents, Sink& to);

  // Copies in rounds until at most `few_enough` bytes are left, or rounds no longer help. The
  // rounds after the first take at most four times as long as it, however fast the writer is.
  absl::Status CatchUp(uint64_t few_enough);
  // While nobody writes. If what is left fits in `room`, it only sets that aside in memory, which
  // is quicker than most sinks.
  absl::Status TakeTheRest(uint64_t room);
  // Gives the sinks what was set aside.
  absl::Status Finish();

  // The steps of a round, for a caller that decides by itself how many to make.
  absl::Status TakeChanges();
  absl::Status CopyWhatIsLeft();
  uint64_t bytes_left() const;
  // `part` counts the calls to `Add`.
  const std::vector<Extent>& left_of(size_t part) const { return parts_[part].left; }

 private:
  struct Part {
    LiveImage* from;
    std::vector<Extent> left;
    Sink* to;
    std::unique_ptr<Staging> set_aside = {};
  };

  const Progress progress_;
  std::vector<Part> parts_;
  uint64_t copied_ = 0;
};

}  // namespace kvmcore::snapshot
