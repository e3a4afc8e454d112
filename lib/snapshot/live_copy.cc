#include "snapshot/live_copy.h"

#include "snapshot/copy.h"

namespace kvmcore::snapshot {

void LiveCopy::Add(LiveImage& from, std::vector<Extent> extents, Sink& to) {
  parts_.push_back({.from = &from, .left = std::move(extents), .to = &to});
}

uint64_t LiveCopy::bytes_left() const {
  uint64_t bytes = 0;
  for (const Part& part : parts_) bytes += TotalSize(part.left);
  return bytes;
}

absl::Status LiveCopy::TakeChanges() {
  for (Part& part : parts_) {
    ASSIGN_OR_RETURN(const std::vector<Extent> changes, part.from->TakeChanges());
    part.left = Union(std::move(part.left), changes);
  }
  return absl::OkStatus();
}

absl::Status LiveCopy::CopyWhatIsLeft() {
  std::vector<CopyJob> jobs;
  const uint64_t before = copied_;
  copied_ += bytes_left();
  for (Part& part : parts_) {
    const Image* from = part.from;
    if (part.set_aside) from = part.set_aside.get();
    jobs.push_back({.from = *from, .extents = std::exchange(part.left, {}), .to = *part.to});
  }
  return CopyAll(jobs, [&](uint64_t done, uint64_t total) {
    if (progress_ && total != 0) progress_(before + done, before + total);
  });
}

absl::Status LiveCopy::CatchUp(uint64_t few_enough) {
  while (bytes_left() > few_enough) {
    const uint64_t round = bytes_left();
    RETURN_IF_ERROR(CopyWhatIsLeft());
    RETURN_IF_ERROR(TakeChanges());
    const bool is_gaining = bytes_left() <= round - round / 5;
    if (!is_gaining) break;
  }
  return absl::OkStatus();
}

absl::Status LiveCopy::TakeTheRest(uint64_t room) {
  RETURN_IF_ERROR(TakeChanges());
  if (bytes_left() > room) return CopyWhatIsLeft();
  for (Part& part : parts_) {
    if (part.left.empty()) continue;
    if (part.to->is_quick()) {
      RETURN_IF_ERROR(Copy(*part.from, std::exchange(part.left, {}), *part.to));
      continue;
    }
    ASSIGN_OR_RETURN(part.set_aside, Staging::Create(part.from->size(), TotalSize(part.left)));
    RETURN_IF_ERROR(Copy(*part.from, part.left, *part.set_aside));
  }
  return absl::OkStatus();
}

absl::Status LiveCopy::Finish() { return CopyWhatIsLeft(); }

}  // namespace kvmcore::snapshot
