// Nearly always a memory file is under its own name, and ends in its own index. The other cases
// here are a save that was killed, and the plain files of Firecracker's routes.
// docs/snapshot-format.md explains both.
#include "snapshot/memory_file.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "snapshot/chunked_image.h"
#include "snapshot/codec.h"

namespace kvmcore::snapshot {

std::filesystem::path FormerInterimPath(const std::filesystem::path& memory, const Id& id) {
  return fmt::format("{}.{}", memory.native(), Hex(id));
}

std::filesystem::path InterimPath(const std::filesystem::path& memory, const Id& id) {
  return FormerInterimPath(memory, id).native() + ".partial";
}

absl::StatusOr<MemoryFile> MemoryFile::Open(std::string_view role,
                                            const std::filesystem::path& path, const Id& id,
                                            const Catalogue& catalogue) {
  std::error_code ignored;  // Opening it will say.
  const std::filesystem::path real = weakly_canonical(absolute(path, ignored), ignored);
  // A save that was killed may have left this snapshot's memory under an interim name, and the
  // previous one's under the real name. So the interim name comes first.
  absl::StatusOr<MemoryFile> file = OpenExactly(role, InterimPath(real, id), id, catalogue);
  if (!file.ok()) file = OpenExactly(role, path, id, catalogue);
  if (!file.ok() && exists(FormerInterimPath(real, id), ignored)) {
    file = OpenExactly(role, FormerInterimPath(real, id), id, catalogue);
  }
  if (file.ok()) file->path_ = real;
  return file;
}

absl::StatusOr<MemoryFile> MemoryFile::OpenExactly(std::string_view role,
                                                   const std::filesystem::path& path, const Id& id,
                                                   const Catalogue& catalogue) {
  ASSIGN_OR_RETURN(InputFile input, InputFile::Open(role, path));
  MemoryFile memory(std::move(input));
  // Only a file with no index of its own is plain, and has one in the state file's catalogue.
  absl::Status own = memory.UseOwnIndex();
  if (own.ok() && memory.id() != id) {
    own = InvalidArgument("{} belongs to snapshot {}, not to {}", memory.file().name(),
                          Hex(memory.id()), Hex(id));
  }
  if (own.ok()) return memory;
  const auto listed = std::ranges::find(catalogue, id, &MemoryIndex::id);
  if (listed == catalogue.end()) return own;
  RETURN_IF_ERROR(memory.UsePlainIndex(*listed));
  return memory;
}

absl::StatusOr<MemoryFile> MemoryFile::Adopt(Fd fd, const std::filesystem::path& path) {
  const int seals = fcntl(fd.get(), F_GET_SEALS);
  const std::string name = path.empty() ? "a fork's file" : "file " + Quote(path.native());
  ASSIGN_OR_RETURN(InputFile input, InputFile::Adopt(std::move(fd), name));
  MemoryFile memory(std::move(input));
  RETURN_IF_ERROR(memory.UseOwnIndex());
  memory.path_ = path;
  const bool is_sealed = seals >= 0 && (seals & kSealsOfAWholeFile) == kSealsOfAWholeFile;
  memory.is_in_memory_ = is_sealed && memory.is_nameless() && memory.footer().is_raw;
  return memory;
}

absl::Status MemoryFile::UseOwnIndex() {
  ASSIGN_OR_RETURN(index_, MemoryIndex::Read(*file_, file_->size()));
  const uint64_t data_size = file_->size() - index_->encoded_size();
  if (footer().is_raw && data_size != footer().memory_size) {
    return DataLoss("{} has a damaged index", file_->name());
  }
  return absl::OkStatus();
}

absl::Status MemoryFile::UsePlainIndex(std::shared_ptr<const MemoryIndex> index) {
  index_ = std::move(index);
  plain_ = true;
  if (file_->size() != footer().memory_size) {
    return DataLoss("{} is truncated, or is another snapshot's: it has {} bytes, and the memory {}",
                    file_->name(), file_->size(), footer().memory_size);
  }
  ASSIGN_OR_RETURN(merged_, HasBeenMerged());
  const bool needs_base = index_->witness().has_value() && !merged_;
  if (!needs_base || !index_->parent_path.empty()) return absl::OkStatus();
  return FailedPrecondition("{} is a diff whose base is not known; merge it onto that base first",
                            file_->name());
}

// The witness is a frame that only the diff's base has, so it is zeros until the two are merged.
absl::StatusOr<bool> MemoryFile::HasBeenMerged() const {
  const std::optional<uint64_t> witness = index_->witness();
  if (!witness) return false;
  std::array<std::byte, kFrameSize> frame;
  RETURN_IF_ERROR(file_->Read(*witness, frame));
  return !AllZeros(frame);
}

std::filesystem::path MemoryFile::parent_path() const {
  if (merged_ || index_->parent_path.empty()) return {};
  return (path_.parent_path() / index_->parent_path).lexically_normal();
}

Ancestor MemoryFile::AsAncestor() const {
  return {.path = path_, .id = index_->id(), .plain_index = plain_ ? index_ : nullptr};
}

bool MemoryFile::MayBeMergedOver(uint64_t number) const {
  const auto has_it = [number](const auto& diff) { return diff->Find(number).has_value(); };
  return plain_ && std::ranges::any_of(newer_diffs_, has_it);
}

absl::Status MemoryFile::CheckSamples() const {
  constexpr size_t kSamples = 8;
  if (!plain_) return absl::OkStatus();
  const size_t step = DivideUp(chunks().size(), kSamples);
  std::array<std::byte, kChunkSize> scratch;
  for (size_t i = 0; i < chunks().size(); i += step) {
    if (MayBeMergedOver(chunks()[i].number) || ReadChecked(chunks()[i], scratch).ok()) continue;
    return DataLoss("{} is damaged, or belongs to another snapshot than {}", file_->name(),
                    Hex(id()));
  }
  return absl::OkStatus();
}

bool MemoryFile::IsHole(Extent extent) const {
  const off_t data = lseek(file_->fd(), static_cast<off_t>(extent.offset), SEEK_DATA);
  if (data >= 0) return std::cmp_greater_equal(data, extent.end());
  return errno == ENXIO && file_->CheckNotShrunk().ok();
}

std::optional<Chunk> MemoryFile::Find(uint64_t number) const {
  if (!merged_) return index_->Find(number);
  const uint64_t offset = number * kChunkSize;
  if (offset >= file_->size() || IsHole({offset, kChunkSize})) return std::nullopt;
  Chunk whole{};
  whole.number = number;
  whole.size = std::min(kChunkSize, file_->size() - offset);
  whole.held = (1U << (whole.size / kFrameSize)) - 1;
  whole.data = whole.held;
  return whole;
}

std::vector<Extent> MemoryFile::HeldExtents() const {
  std::vector<Extent> held;
  for (const Chunk& chunk : chunks()) {
    for (const Extent& run : RunsInChunk(chunk.number * kChunkSize, chunk.held)) Extend(held, run);
  }
  return held;
}

std::vector<Extent> MemoryFile::DataWindows() const {
  if (merged_) return DataExtents(file_->fd(), kWindowSize);
  std::vector<Extent> windows;
  for (const Chunk& chunk : chunks()) {
    const Extent window = {AlignDown(chunk.number * kChunkSize, kWindowSize), kWindowSize};
    const bool is_new = windows.empty() || windows.back() != window;
    if (chunk.data != 0 && is_new) windows.push_back(window);
  }
  return Coalesce(std::move(windows));
}

void MemoryFile::Advise(Extent extent) const {
  if (supplier_) {
    const auto from = [this](uint64_t number) {
      return std::ranges::lower_bound(chunks(), number, {}, &Chunk::number);
    };
    supplier_->Advise({from(extent.offset / kChunkSize), from(DivideUp(extent.end(), kChunkSize))});
    return;
  }
  std::vector<Extent> places;
  for (uint64_t number = extent.offset / kChunkSize; number * kChunkSize < extent.end(); ++number) {
    const std::optional<Chunk> chunk = Find(number);
    if (!chunk || chunk->data == 0) continue;
    const Extent in_raw_file = {number * kChunkSize, kChunkSize};
    places.push_back(footer().is_raw ? in_raw_file : Extent{chunk->offset, chunk->size});
  }
  for (const Extent& place : Coalesce(std::move(places))) {
    posix_fadvise(file_->fd(), static_cast<off_t>(place.offset), static_cast<off_t>(place.size),
                  POSIX_FADV_WILLNEED);
  }
}

absl::Status MemoryFile::Read(const Chunk& chunk, std::span<std::byte, kChunkSize> frames) const {
  if (merged_ || MayBeMergedOver(chunk.number)) return ReadInPlace(chunk, frames);
  return ReadChecked(chunk, frames);
}

// Each run of frames takes one read.
absl::Status MemoryFile::ReadInPlace(const Chunk& chunk, std::span<std::byte> frames) const {
  for (uint32_t left = chunk.data; left != 0;) {
    const int first = std::countr_zero(left);
    const int count = std::countr_one(left >> first);
    const std::span<std::byte> run = frames.first(count * kFrameSize);
    RETURN_IF_ERROR(file_->Read(chunk.number * kChunkSize + first * kFrameSize, run));
    frames = frames.subspan(run.size());
    left &= UINT32_MAX << (first + count);
  }
  return absl::OkStatus();
}

absl::Status MemoryFile::DamageIn(const Chunk& chunk) const {
  return DataLoss("{} is damaged in the chunk for offset {:#x}", file_->name(),
                  chunk.number * kChunkSize);
}

absl::Status MemoryFile::ReadStored(const Chunk& chunk, std::span<std::byte> stored) const {
  if (supplier_) {
    const absl::Status supplied = supplier_->Read(chunk, stored);
    return supplied.ok() ? supplied : absl::AbortedError(supplied.message());
  }
  RETURN_IF_ERROR(footer().is_raw ? ReadInPlace(chunk, stored) : file_->Read(chunk.offset, stored));
  return index_->Matches(chunk, stored) ? absl::OkStatus() : DamageIn(chunk);
}

absl::Status MemoryFile::ReadChecked(const Chunk& chunk,
                                     std::span<std::byte, kChunkSize> frames) const {
  const uint64_t data_size = std::popcount(chunk.data) * kFrameSize;
  const bool is_compressed = chunk.codec != Codec::kNone;
  std::array<std::byte, kChunkSize> compressed;
  const std::span<std::byte> room = is_compressed ? std::span(compressed) : frames;
  const std::span<std::byte> stored = room.first(chunk.size);
  RETURN_IF_ERROR(ReadStored(chunk, stored));
  const bool is_intact = !is_compressed || Inflate(chunk.codec, stored, frames.first(data_size));
  return is_intact ? absl::OkStatus() : DamageIn(chunk);
}

absl::Status MemoryFile::Verify(const Window& window) const {
  const std::span<std::byte, kChunkSize> scratch(window.buffer, kChunkSize);
  FrameMask holes = window.frames;
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    const uint64_t number = (window.offset + at) / kChunkSize;
    if (MayBeMergedOver(number)) {
      holes &= ~(FrameMask(UINT16_MAX) << (at / kFrameSize));
      continue;
    }
    const std::optional<Chunk> chunk = index_->Find(number);
    if (!chunk) continue;
    RETURN_IF_ERROR(ReadChecked(*chunk, scratch));
    holes &= ~(FrameMask(chunk->data) << (at / kFrameSize));
  }
  // A guest that maps the file sees its holes too.
  if (!footer().is_raw || merged_ || IsHole({window.offset, kWindowSize})) return absl::OkStatus();
  return window.ForEachRun(holes, [this](uint64_t offset, std::span<std::byte> bytes) {
    RETURN_IF_ERROR(file_->Read(offset, bytes));
    if (AllZeros(bytes)) return absl::OkStatus();
    return DataLoss("{} is damaged in the hole at offset {:#x}", file_->name(), offset);
  });
}

}  // namespace kvmcore::snapshot
