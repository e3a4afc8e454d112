#include "migration/missing_pages.h"

#include "base/thread.h"

namespace kvmcore::migration {
namespace {

// Together they bound what can be on the wire ahead of a fault's answer, at 512 KiB.
constexpr size_t kPiecesAtOnce = 4;
constexpr size_t kFramesInAPiece = 32;

}  // namespace

void MissingPages::Add(const FrameSet& set) {
  if (set.frames.none()) return;
  const MutexLock lock(mutex_);
  FrameMask& frames = missing_[set.offset];
  bytes_ += (set.frames & ~frames).count() * kFrameSize;
  frames |= set.frames;
}

void MissingPages::NoteUnloaded() {
  const MutexLock lock(mutex_);
  is_unloaded_ = true;
}

void MissingPages::Remove(const FrameSet& set) {
  const auto window = missing_.find(set.offset);
  if (window == missing_.end()) return;
  FrameMask& frames = window->second;
  bytes_ -= (set.frames & frames).count() * kFrameSize;
  frames &= ~set.frames;
  if (frames.none()) missing_.erase(window);
}

uint64_t MissingPages::bytes() const {
  const MutexLock lock(mutex_);
  return bytes_;
}

absl::Status MissingPages::Supply(uint64_t offset, std::span<std::byte> pages) {
  absl::Status status;
  ForEachPartInAWindow({.offset = offset, .size = pages.size()}, [&](Extent part) {
    status.Update(SupplyWithinAWindow(part.offset, pages.subspan(part.offset - offset, part.size)));
  });
  return status;
}

FrameMask MissingPages::SupplyFromArrived(uint64_t offset, std::span<std::byte> pages) {
  const uint64_t window = AlignDown(offset, kWindowSize);
  if (!missing_.contains(window)) return {};
  FrameMask wanted = missing_.at(window) & FramesOf({.offset = offset, .size = pages.size()});
  for (const FetchedPages* piece : arrived_) {
    if (piece->header.offset != window) continue;
    piece->CopyTo(wanted, offset, pages);
    wanted &= ~piece->header.all().frames;
  }
  return wanted;
}

absl::Status MissingPages::SupplyWithinAWindow(uint64_t offset, std::span<std::byte> pages) {
  FrameSet wanted = {.offset = AlignDown(offset, kWindowSize)};
  {
    const MutexLock lock(mutex_);
    wanted.frames = SupplyFromArrived(offset, pages);
    if (wanted.frames.none()) return absl::OkStatus();
    ++faults_;
  }
  const absl::StatusOr<FetchedPages> answer = remote_.Fetch(wanted);
  if (answer.ok()) answer->CopyTo(wanted.frames, offset, pages);

  const MutexLock lock(mutex_);
  if (answer.ok() && is_unloaded_) Remove(wanted);
  if (--faults_ == 0) no_faults_.NotifyAll();
  return answer.status();
}

absl::Status MissingPages::LoadAll(const Pager& pager) {
  std::array<absl::Status, kPiecesAtOnce> results;
  std::vector<absl::StatusOr<std::jthread>> helpers;  // One that cannot start is only missed.
  for (absl::Status& result : std::span(results).subspan(1)) {
    helpers.push_back(StartThread("post-copy", [&] { result = LoadPieces(pager); }));
  }
  results[0] = LoadPieces(pager);
  helpers.clear();
  for (const absl::Status& result : results) RETURN_IF_ERROR(result);

  // A fault may have asked for a page just before it was found to be blank.
  const MutexLock lock(mutex_);
  while (faults_ != 0) no_faults_.Wait(mutex_);
  return absl::OkStatus();
}

absl::Status MissingPages::LoadPieces(const Pager& pager) {
  for (FrameSet piece = NextPiece(); piece.frames.any(); piece = NextPiece()) {
    RETURN_IF_ERROR(LoadPiece(piece, pager));
  }
  return absl::OkStatus();
}

FrameSet MissingPages::NextPiece() {
  const MutexLock lock(mutex_);
  while (faults_ != 0) no_faults_.Wait(mutex_);
  auto window = missing_.lower_bound(AlignDown(next_offset_, kWindowSize));
  for (; window != missing_.end(); ++window) {
    const auto& [offset, frames] = *window;
    FrameSet piece = {.offset = offset};
    size_t frame = (std::max(next_offset_, offset) - offset) / kFrameSize;
    for (size_t count = 0; frame < frames.size() && count < kFramesInAPiece; ++frame) {
      piece.frames[frame] = frames[frame];
      count += frames[frame] ? 1 : 0;
    }
    next_offset_ = offset + frame * kFrameSize;
    if (piece.frames.any()) return piece;
  }
  return {};
}

absl::Status MissingPages::LoadPiece(const FrameSet& piece, const Pager& pager) {
  ASSIGN_OR_RETURN(const FetchedPages answer, remote_.Fetch(piece));
  {
    const MutexLock lock(mutex_);
    arrived_.push_back(&answer);
  }
  // Zeros where there were zeros need take no memory.
  const FrameMask changed = pager.began_blank(piece.offset) ? answer.header.data : piece.frames;
  absl::Status loaded = pager.load(RunsOf(piece.offset, changed));

  const MutexLock lock(mutex_);
  arrived_.remove(&answer);
  if (loaded.ok()) Remove(piece);
  return loaded;
}

}  // namespace kvmcore::migration
