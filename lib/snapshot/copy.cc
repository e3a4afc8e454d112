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

// A torn page does no harm, since the dirty log then has it copied again.
absl::Status PassOnLent(const FrameMask& asked, Window& lent, Sink& to) {
  ABSL_ANNOTATE_IGNORE_READS_BEGIN();
  DropZeros(lent);
  absl::Status written = to.WriteWindow(lent, asked & ~lent.frames);
  ABSL_ANNOTATE_IGNORE_READS_END();
  return written;
}

}  // namespace

absl::StatusOr<FrameMask> ReadAndFindZeros(const Image& from, Window& window) {
  const FrameMask asked = window.frames;
  RETURN_IF_ERROR(from.ReadWindow(window));
  DropZeros(window);
  return asked & ~window.frames;
}

absl::Status Copy(const Image& from, std::span<const Extent> extents, Sink& to,
                  const Progress& progress) {
  return Sweep(extents, progress, [&](Window& window) {
    if (to.borrows()) {
      Window lent = window;
      ASSIGN_OR_RETURN(const bool is_lent, from.LendWindow(lent));
      if (is_lent) return PassOnLent(window.frames, lent, to);
    }
    ASSIGN_OR_RETURN(const FrameMask zeros, ReadAndFindZeros(from, window));
    return to.WriteWindow(window, zeros);
  });
}

absl::Status CopyAll(std::span<const CopyJob> jobs, const Progress& progress) {
  uint64_t total = 0;
  for (const CopyJob& job : jobs) total += TotalSize(job.extents);
  uint64_t finished = 0;
  const auto report = [&](uint64_t done, uint64_t /*of_this_job*/) {
    if (progress) progress(finished + done, total);
  };
  for (const CopyJob& job : jobs) {
    RETURN_IF_ERROR(Copy(job.from, job.extents, job.to, report));
    finished += TotalSize(job.extents);
  }
  return absl::OkStatus();
}

}  // namespace kvmcore::snapshot
