#include "snapshot/memory_image.h"

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "snapshot/sweep.h"

namespace kvmcore::snapshot {

absl::StatusOr<std::shared_ptr<MemoryImage>> MemoryImage::Open(const std::filesystem::path& path,
                                                               const Id& id,
                                                               const Catalogue& catalogue) {
  auto image = std::make_shared<MemoryImage>();
  std::vector<MemoryFile>& files = image->files_;
  ASSIGN_OR_RETURN(MemoryFile newest, MemoryFile::Open("memory file", path, id, catalogue));
  files.push_back(std::move(newest));
  while (!files.back().parent_path().empty()) {
    const Id parent_id = files.back().footer().parent;
    if (files.size() == kMaxChainFiles ||
        std::ranges::count(files, parent_id,
                           [](const MemoryFile& file) { return file.footer().label.id; }) != 0) {
      return OutOfRange("{} has a loop among its parents, or more than {}", files[0].file().name(),
                        kMaxChainFiles - 1);
    }
    ASSIGN_OR_RETURN(MemoryFile parent,
                     MemoryFile::Open("the parent's memory file", files.back().parent_path(),
                                      parent_id, catalogue));
    if (parent.footer().memory_size != image->size())
      return DataLoss("{} has another size than its child", parent.file().name());
    files.push_back(std::move(parent));
  }
  return image;
}

Lineage MemoryImage::lineage() const {
  Lineage lineage;
  for (const MemoryFile& file : files_) lineage.push_back(file.AsAncestor());
  return lineage;
}

absl::StatusOr<uint32_t> MemoryImage::ReadChunk(uint64_t number, uint32_t wanted, std::byte* chunk,
                                                size_t skipped) const {
  uint32_t filled = 0;
  for (auto file = files_.begin(); file != files_.end() && wanted != 0; ++file) {
    const std::optional<Chunk> entry = file->Find(number);
    if (!entry) continue;
    const uint32_t taken = wanted & entry->data;
    wanted &= ~uint32_t{entry->held};
    if (taken == 0) continue;
    std::array<std::byte, kChunkSize> frames;
    RETURN_IF_ERROR(file->Read(*entry, frames));
    for (uint32_t left = taken; left != 0; left &= left - 1) {
      const int frame = std::countr_zero(left);
      const int rank = std::popcount(entry->data & ((1U << frame) - 1));
      std::memcpy(chunk + (frame - skipped) * kFrameSize, &frames[rank * kFrameSize], kFrameSize);
    }
    filled |= taken;
  }
  return filled;
}

absl::Status MemoryImage::Read(uint64_t offset, std::span<std::byte> pages) {
  while (!pages.empty()) {
    const size_t skipped = offset % kChunkSize / kFrameSize;
    const size_t count = std::min(kChunkFrames - skipped, pages.size() / kFrameSize);
    ASSIGN_OR_RETURN(
        const uint32_t filled,
        ReadChunk(offset / kChunkSize, ((1U << count) - 1) << skipped, pages.data(), skipped));
    for (size_t i = 0; i < count; ++i) {
      if (!(filled >> (skipped + i) & 1)) std::memset(&pages[i * kFrameSize], 0, kFrameSize);
    }
    offset += count * kFrameSize;
    pages = pages.subspan(count * kFrameSize);
  }
  return absl::OkStatus();
}

absl::Status MemoryImage::ReadWindow(Window& window) const {
  const FrameMask wanted = std::exchange(window.frames, {});
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    ASSIGN_OR_RETURN(const uint32_t filled,
                     ReadChunk((window.offset + at) / kChunkSize, FramesOfChunk(wanted, at),
                               window.buffer + at));
    window.frames |= FrameMask(filled) << at / kFrameSize;
  }
  return absl::OkStatus();
}

absl::Status MemoryImage::Verify(const Progress& progress) const {
  return Sweep(std::array{Extent{0, size()}}, progress, [this](const Window& window) {
    for (const MemoryFile& file : files_) RETURN_IF_ERROR(file.Verify(window));
    return absl::OkStatus();
  });
}

}  // namespace kvmcore::snapshot
