#include "snapshot/memory_image.h"

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "snapshot/codec.h"
#include "snapshot/sweep.h"

namespace kvmcore::snapshot {

namespace {

// `chain` runs from the newest file to the one whose parent is wanted.
absl::StatusOr<MemoryFile> OpenParent(std::span<const MemoryFile> chain, const Catalogue& catalogue,
                                      const std::string& role) {
  const MemoryFile& child = chain.back();
  const Id& id = child.footer().parent;
  const bool loops = std::ranges::count(chain, id, &MemoryFile::id) != 0;
  if (loops || chain.size() == kMaxChainFiles) {
    return OutOfRange("{} has a loop among its parents, or more than {}", chain[0].file().name(),
                      kMaxChainFiles - 1);
  }
  ASSIGN_OR_RETURN(MemoryFile parent,
                   MemoryFile::Open("the parent's " + role, child.parent_path(), id, catalogue));
  if (parent.footer().memory_size != child.footer().memory_size) {
    return DataLoss("{} has another size than its child", parent.file().name());
  }
  return parent;
}

}  // namespace

absl::StatusOr<std::shared_ptr<MemoryImage>> MemoryImage::Open(const std::filesystem::path& path,
                                                               const Id& id,
                                                               const Catalogue& catalogue,
                                                               const std::string& role) {
  auto image = std::make_shared<MemoryImage>();
  std::vector<MemoryFile>& files = image->files_;
  ASSIGN_OR_RETURN(MemoryFile newest, MemoryFile::Open(role, path, id, catalogue));
  files.push_back(std::move(newest));
  while (!files.back().parent_path().empty()) {
    ASSIGN_OR_RETURN(MemoryFile parent, OpenParent(files, catalogue, role));
    // A client of Firecracker's routes may have merged the newer files into it.
    parent.ExpectMerges(CatalogueOf(image->lineage()));
    files.push_back(std::move(parent));
  }
  for (const MemoryFile& file : files) RETURN_IF_ERROR(file.CheckSamples());
  return image;
}

absl::StatusOr<std::shared_ptr<MemoryImage>> MemoryImage::Stack(std::vector<MemoryFile> files) {
  const auto has_another_size = [&](const MemoryFile& file) {
    return file.footer().memory_size != files[0].footer().memory_size;
  };
  if (files.empty() || files.size() > kMaxChainFiles ||
      std::ranges::any_of(files, has_another_size)) {
    return DataLoss("a fork's files do not belong together");
  }
  auto image = std::make_shared<MemoryImage>();
  image->files_ = std::move(files);
  return image;
}

Lineage MemoryImage::lineage() const {
  Lineage lineage;
  for (const MemoryFile& file : files_) lineage.push_back(file.AsAncestor());
  return lineage;
}

uint32_t MemoryImage::HeldFrames(uint64_t number) const {
  uint32_t held = 0;
  for (const MemoryFile& file : files_) held |= file.Find(number).value_or(Chunk()).held;
  return held;
}

std::vector<Extent> MemoryImage::HeldExtents() const {
  std::vector<Extent> all;
  for (const MemoryFile& file : files_) all = Union(std::move(all), file.HeldExtents());
  return all;
}

std::vector<Extent> MemoryImage::DataWindows() const {
  std::vector<Extent> windows;
  for (const MemoryFile& file : files_) windows = Union(std::move(windows), file.DataWindows());
  return windows;
}

void MemoryImage::Advise(Extent extent) const {
  for (const MemoryFile& file : files_) file.Advise(extent);
}

// Each frame comes from the newest file that holds it.
absl::StatusOr<uint32_t> MemoryImage::ReadChunkAsOf(size_t layer, uint64_t number, uint32_t wanted,
                                                    ChunkBuffer buffer) const {
  uint32_t filled = 0;
  for (const MemoryFile& file : files().subspan(layer)) {
    if (wanted == 0) break;
    const std::optional<Chunk> chunk = file.Find(number);
    if (!chunk) continue;
    // Each of these masks has a bit for each frame. The file decides the frames of `held`, and
    // stores those of `data`, which are the ones that are not zeros.
    const uint32_t taken = wanted & chunk->data;
    wanted &= ~uint32_t{chunk->held};
    if (taken == 0) continue;
    if (taken == kWholeChunk) {
      RETURN_IF_ERROR(file.Read(*chunk, buffer));
      return taken;
    }

    std::array<std::byte, kChunkSize> stored;
    RETURN_IF_ERROR(file.Read(*chunk, stored));
    SpreadFrames(stored.data(), chunk->data, taken, buffer.data());
    filled |= taken;
  }
  return filled;
}

absl::Status MemoryImage::Verify(const Progress& progress) const {
  return Sweep(std::array{Extent{0, size()}}, progress, [this](const Window& window) {
    for (const MemoryFile& file : files_) RETURN_IF_ERROR(file.Verify(window));
    return absl::OkStatus();
  });
}

}  // namespace kvmcore::snapshot
