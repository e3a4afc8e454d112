#include "cache/layer_draft.h"

#include <fcntl.h>

#include <bit>
#include <map>

#include "base/bits.h"
#include "base/mapping.h"
#include "cache/plan.h"

namespace kvmcore::cache {

std::vector<Extent> WidenForMapping(std::vector<Extent> changes, uint64_t image_size) {
  std::map<uint64_t, uint64_t> bytes_by_window;
  for (const Extent& extent : changes) {
    for (uint64_t at = extent.offset; at < extent.end();) {
      const uint64_t end = std::min(AlignUp(at + 1, kWindowSize), extent.end());
      bytes_by_window[AlignDown(at, kWindowSize)] += end - at;
      at = end;
    }
  }
  std::vector<Extent> whole;
  for (const auto& [offset, bytes] : bytes_by_window) {
    const bool is_cut_short = offset + kWindowSize > image_size;
    if (bytes > kMaxPatchFrames * kFrameSize && !is_cut_short) Extend(whole, {offset, kWindowSize});
  }
  return Union(std::move(changes), whole);
}

absl::StatusOr<std::unique_ptr<LayerDraft>> LayerDraft::Begin(
    const std::filesystem::path& directory, const snapshot::MemoryPlan& plan) {
  ASSIGN_OR_RETURN(auto file, snapshot::PartialFile::CreateNameless(directory));
  RETURN_IF_ERROR(file->Resize(plan.size));
  const snapshot::MemoryPlan raw = {
      .format = MemoryFormat::kRaw, .size = plan.size, .diff = plan.diff};
  return std::unique_ptr<LayerDraft>(new LayerDraft(std::move(file), raw, directory.empty()));
}

bool LayerDraft::ShouldMakeHuge(const Window& window) {
  const bool is_all_of_it =
      plan_.diff ? window.frames.all() : window.frames.count() > kMaxPatchFrames;
  if (!is_in_memory_ || !is_all_of_it || window.offset + kWindowSize > plan_.size) return false;
  const MutexLock lock(mutex_);
  return huge_windows_.insert(window.offset).second;
}

absl::Status LayerDraft::Allocate(Extent extent) const {
  const auto offset = static_cast<off_t>(extent.offset);
  const auto size = static_cast<off_t>(extent.size);
  if (TEMP_FAILURE_RETRY(fallocate(file_->fd(), 0, offset, size)) == 0) return absl::OkStatus();
  return ErrnoError("cannot write {}", file_->name());
}

// Making the huge page first saves allocating small ones.
absl::Status LayerDraft::WriteWindow(Window& window, const FrameMask& zeros) {
  is_empty_ = false;
  if (ShouldMakeHuge(window)) {
    RETURN_IF_ERROR(Allocate({window.offset, kFrameSize}));
    MakeHugePageIn(file_->fd(), window.offset);
  }
  return writer_.WriteWindow(window, zeros);
}

// A window that a child may map must have a page even for its zeros.
absl::Status LayerDraft::FillHolesAndSeal(const snapshot::MemoryIndex& index) const {
  struct Frames {
    size_t held = 0;
    size_t data = 0;
  };
  std::map<uint64_t, Frames> windows;
  for (const snapshot::Chunk& chunk : index.chunks) {
    Frames& frames = windows[AlignDown(chunk.number * snapshot::kChunkSize, kWindowSize)];
    frames.held += std::popcount(chunk.held);
    frames.data += std::popcount(chunk.data);
  }
  for (const auto& [offset, frames] : windows) {
    const bool is_whole = !plan_.diff || frames.held == FrameMask().size();
    const bool has_holes = frames.data != FrameMask().size();
    if (!is_whole || !has_holes || frames.data <= kMaxPatchFrames) continue;
    RETURN_IF_ERROR(Allocate({offset, std::min(kWindowSize, plan_.size - offset)}));
  }
  if (fcntl(file_->fd(), F_ADD_SEALS, snapshot::kSealsOfAWholeFile) == 0) return absl::OkStatus();
  return ErrnoError("cannot seal {}", file_->name());
}

absl::StatusOr<std::shared_ptr<snapshot::MemoryImage>> LayerDraft::Finish(
    const snapshot::Id& id, std::vector<snapshot::MemoryFile> below) {
  ASSIGN_OR_RETURN(const auto index, writer_.Finish({}, id));
  if (is_in_memory_) RETURN_IF_ERROR(FillHolesAndSeal(*index));
  ASSIGN_OR_RETURN(Fd fd, file_->Duplicate());
  ASSIGN_OR_RETURN(snapshot::MemoryFile layer, snapshot::MemoryFile::Adopt(std::move(fd)));
  below.insert(below.begin(), std::move(layer));
  return snapshot::MemoryImage::Stack(std::move(below));
}

}  // namespace kvmcore::cache
