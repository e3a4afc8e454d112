#include "snapshot/memory_file.h"

#include <zstd.h>

#include <algorithm>
#include <bit>

#include <climits>

#include "base/bits.h"

namespace kvmcore::snapshot {

std::filesystem::path InterimPath(const std::filesystem::path& memory, const Id& id) {
  return fmt::format("{}.{}", memory.native(), Hex(id));
}

std::filesystem::path WorkingSetPath(const std::filesystem::path& memory) {
  return memory.native() + ".working-set";
}

absl::StatusOr<MemoryFile> MemoryFile::Open(std::string_view role,
                                            const std::filesystem::path& path, const Id& id) {
  std::error_code ignored;  // Opening it will say.
  const std::filesystem::path real = weakly_canonical(absolute(path, ignored), ignored);
  absl::StatusOr<MemoryFile> file = OpenExactly(role, path, id);
  if (!file.ok() && exists(InterimPath(real, id), ignored))
    file = OpenExactly(role, InterimPath(real, id), id);
  if (file.ok()) file->path_ = real;
  return file;
}

absl::StatusOr<MemoryFile> MemoryFile::OpenExactly(std::string_view role,
                                                   const std::filesystem::path& path,
                                                   const Id& id) {
  ASSIGN_OR_RETURN(InputFile input, InputFile::Open(role, path));
  MemoryFile memory(std::move(input));
  const InputFile& file = memory.file_;
  RETURN_IF_ERROR(file.CheckHolds(0, sizeof(MemoryFooter)));
  RETURN_IF_ERROR(file.Read(file.size() - sizeof(MemoryFooter), WritableBytesOf(memory.footer_)));
  RETURN_IF_ERROR(CheckLabel(memory.footer_.label, kMemoryMagic, file.name()));
  RETURN_IF_ERROR(memory.ReadIndex());
  if (memory.footer_.label.id == id) return memory;
  return InvalidArgument("{} belongs to snapshot {}, not to {}", file.name(),
                         Hex(memory.footer_.label.id), Hex(id));
}

absl::Status MemoryFile::ReadIndex() {
  absl::Status damaged = DataLoss("{} has a damaged index", file_.name());
  if (footer_.memory_size > kMaxMemory || !IsAligned(footer_.memory_size, kFrameSize) ||
      footer_.is_raw > 1 || footer_.chunk_count > DivideUp(footer_.memory_size, kChunkSize) ||
      footer_.parent_path_size > PATH_MAX) {
    return damaged;
  }
  const uint64_t size =
      footer_.chunk_count * sizeof(Chunk) + footer_.parent_path_size + sizeof(footer_);
  if (size > file_.size()) return damaged;
  const uint64_t data_end = file_.size() - size;
  if (footer_.is_raw && data_end != footer_.memory_size) return damaged;

  // In pieces, so that a sparse file cannot claim memory for an index that it does not hold.
  constexpr size_t kPiece = 16384;
  for (size_t done = 0; done < footer_.chunk_count; done = index_.size()) {
    index_.resize(std::min(done + kPiece, footer_.chunk_count));
    RETURN_IF_ERROR(file_.Read(data_end + done * sizeof(Chunk),
                               std::as_writable_bytes(std::span(index_).subspan(done))));
    for (size_t i = done; i < index_.size(); ++i) {
      if (!IsSound(index_[i], data_end) || (i != 0 && index_[i - 1].number >= index_[i].number))
        return damaged;
    }
  }
  parent_path_.resize(footer_.parent_path_size);
  RETURN_IF_ERROR(file_.Read(data_end + index_.size() * sizeof(Chunk),
                             std::as_writable_bytes(std::span(parent_path_))));
  return Checksum(index_, parent_path_, footer_) == footer_.checksum ? absl::OkStatus() : damaged;
}

bool MemoryFile::IsSound(const Chunk& chunk, uint64_t data_end) const {
  const uint64_t whole = std::popcount(chunk.data) * kFrameSize;
  if ((chunk.data & ~chunk.held) != 0 || chunk.size > whole ||
      chunk.number * kChunkSize + std::bit_width(chunk.held) * kFrameSize > footer_.memory_size) {
    return false;
  }
  if (footer_.is_raw) return chunk.size == whole;
  return chunk.offset <= data_end && chunk.size <= data_end - chunk.offset;
}

std::filesystem::path MemoryFile::parent_path() const {
  return parent_path_.empty() ? "" : (path_.parent_path() / parent_path_).lexically_normal();
}

const Chunk* MemoryFile::Find(uint64_t number) const {
  const auto found = std::ranges::lower_bound(index_, number, {}, &Chunk::number);
  return found != index_.end() && found->number == number ? &*found : nullptr;
}

absl::Status MemoryFile::Read(const Chunk& chunk, std::span<std::byte, kChunkSize> frames) const {
  const uint64_t whole = std::popcount(chunk.data) * kFrameSize;
  std::array<std::byte, kChunkSize> compressed;
  const std::span<std::byte> stored = (chunk.size == whole ? frames : compressed).first(chunk.size);
  if (footer_.is_raw) {
    std::span<std::byte> rest = stored;
    for (uint32_t left = chunk.data; left != 0; left &= left + (left & -left)) {  // Run by run.
      const int first = std::countr_zero(left);
      const size_t size = std::countr_one(left >> first) * kFrameSize;
      RETURN_IF_ERROR(file_.Read(chunk.number * kChunkSize + first * kFrameSize, rest.first(size)));
      rest = rest.subspan(size);
    }
  } else {
    RETURN_IF_ERROR(file_.Read(chunk.offset, stored));
  }
  if (static_cast<uint32_t>(Checksum(stored, chunk.number)) == chunk.checksum &&
      (chunk.size == whole ||
       ZSTD_decompress(frames.data(), whole, stored.data(), stored.size()) == whole)) {
    return absl::OkStatus();
  }
  return DataLoss("{} is damaged in the chunk for offset {:#x} of the memory", file_.name(),
                  chunk.number * kChunkSize);
}

absl::Status MemoryFile::Verify(const Window& window) const {
  FrameMask holes = window.frames;
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    const Chunk* chunk = Find((window.offset + at) / kChunkSize);
    if (chunk == nullptr) continue;
    RETURN_IF_ERROR(Read(*chunk, std::span<std::byte, kChunkSize>(window.buffer, kChunkSize)));
    holes &= ~(FrameMask(chunk->data) << at / kFrameSize);
  }
  // A guest that maps the file sees its holes too.
  if (!footer_.is_raw ||
      std::cmp_greater_equal(lseek(file_.fd(), static_cast<off_t>(window.offset), SEEK_DATA),
                             window.offset + kWindowSize)) {
    return absl::OkStatus();
  }
  return window.ForEachRun(holes, [this](uint64_t offset, std::span<std::byte> bytes) {
    RETURN_IF_ERROR(file_.Read(offset, bytes));
    return AllZeros(bytes)
               ? absl::OkStatus()
               : DataLoss("{} is damaged in the hole at offset {:#x}", file_.name(), offset);
  });
}

}  // namespace kvmcore::snapshot
