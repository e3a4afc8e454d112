#include "snapshot/memory_index.h"

#include <algorithm>
#include <bit>

#include <climits>

#include "base/bits.h"

namespace kvmcore::snapshot {
namespace {

// It has half a checksum, and a chunk that has shrunk is in zstd.
struct ChunkOfVersion1 {
  uint32_t number;
  uint16_t held;
  uint16_t data;
  uint64_t offset;
  uint32_t size;
  uint32_t checksum;
};

bool IsVersion1(const MemoryFooter& footer) { return footer.label.version == 1; }

Chunk FromVersion1(const ChunkOfVersion1& old) {
  const bool has_shrunk = old.size != std::popcount(old.data) * kFrameSize;
  return {.number = old.number,
          .held = old.held,
          .data = old.data,
          .offset = old.offset,
          .size = old.size,
          .codec = has_shrunk ? Codec::kZstd : Codec::kNone,
          .checksum = old.checksum};
}

// The index's entries as its file has them. `room` holds them if they had to be converted.
std::span<const std::byte> StoredEntries(const MemoryIndex& index,
                                         std::vector<ChunkOfVersion1>& room) {
  if (!IsVersion1(index.footer)) return std::as_bytes(std::span(index.chunks));
  for (const Chunk& chunk : index.chunks) {
    room.push_back({.number = chunk.number,
                    .held = chunk.held,
                    .data = chunk.data,
                    .offset = chunk.offset,
                    .size = chunk.size,
                    .checksum = static_cast<uint32_t>(chunk.checksum)});
  }
  return std::as_bytes(std::span(room));
}

uint64_t EntrySize(const MemoryFooter& footer) {
  return IsVersion1(footer) ? sizeof(ChunkOfVersion1) : sizeof(Chunk);
}

absl::Status ReadEntries(const InputFile& file, const MemoryFooter& footer, uint64_t offset,
                         std::span<Chunk> chunks) {
  if (!IsVersion1(footer)) return file.Read(offset, std::as_writable_bytes(chunks));
  std::vector<ChunkOfVersion1> old(chunks.size());
  RETURN_IF_ERROR(file.Read(offset, std::as_writable_bytes(std::span(old))));
  std::ranges::transform(old, chunks.begin(), FromVersion1);
  return absl::OkStatus();
}

bool IsSound(const MemoryFooter& footer) {
  return footer.memory_size <= kMaxMemory && IsAligned(footer.memory_size, kFrameSize) &&
         footer.is_raw <= 1 && footer.chunk_count <= DivideUp(footer.memory_size, kChunkSize) &&
         footer.parent_path_size <= PATH_MAX &&
         footer.label.detail <= footer.memory_size / kFrameSize;
}

// A packed file's chunks lie before `data_end`.
bool IsSound(const Chunk& chunk, const MemoryFooter& footer, uint64_t data_end) {
  const uint64_t data_size = std::popcount(chunk.data) * kFrameSize;
  const uint64_t end = chunk.number * kChunkSize + std::bit_width(chunk.held) * kFrameSize;
  if ((chunk.data & ~chunk.held) != 0 || end > footer.memory_size) return false;
  const bool is_as_it_is = chunk.codec == Codec::kNone;
  if (chunk.codec > Codec::kLz4 || is_as_it_is != (chunk.size == data_size)) return false;
  if (footer.is_raw) return is_as_it_is;
  return chunk.size <= data_size && chunk.offset <= data_end &&
         chunk.size <= data_end - chunk.offset;
}

absl::Status Damaged(const InputFile& file) {
  return DataLoss("{} has a damaged index", file.name());
}

// In pieces, so that a sparse file cannot claim memory for an index that it does not hold.
absl::Status ReadChunks(const InputFile& file, uint64_t start, MemoryIndex& index) {
  constexpr size_t kPiece = 16384;
  std::vector<Chunk>& chunks = index.chunks;
  while (chunks.size() < index.footer.chunk_count) {
    const size_t done = chunks.size();
    chunks.resize(std::min(done + kPiece, index.footer.chunk_count));
    const std::span<Chunk> piece = std::span(chunks).subspan(done);
    const uint64_t offset = start + done * EntrySize(index.footer);
    RETURN_IF_ERROR(ReadEntries(file, index.footer, offset, piece));
    for (size_t i = done; i < chunks.size(); ++i) {
      const bool in_order = i == 0 || chunks[i - 1].number < chunks[i].number;
      if (!in_order || !IsSound(chunks[i], index.footer, start)) return Damaged(file);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const MemoryIndex>> MemoryIndex::Read(const InputFile& file,
                                                                     uint64_t end) {
  auto index = std::make_shared<MemoryIndex>();
  MemoryFooter& footer = index->footer;
  RETURN_IF_ERROR(file.CheckHolds(0, sizeof(footer)));
  RETURN_IF_ERROR(file.Read(end - sizeof(footer), WritableBytesOf(footer)));
  RETURN_IF_ERROR(CheckLabel(footer.label, kMemoryMagic, file.name()));
  if (!IsSound(footer) || index->encoded_size() > end) return Damaged(file);

  RETURN_IF_ERROR(ReadChunks(file, end - index->encoded_size(), *index));
  index->parent_path.resize(footer.parent_path_size);
  RETURN_IF_ERROR(file.Read(end - sizeof(footer) - footer.parent_path_size,
                            std::as_writable_bytes(std::span(index->parent_path))));
  if (index->ComputeChecksum() != footer.checksum) return Damaged(file);
  return index;
}

std::optional<Chunk> MemoryIndex::Find(uint64_t number) const {
  const auto found = std::ranges::lower_bound(chunks, number, {}, &Chunk::number);
  if (found == chunks.end() || found->number != number) return std::nullopt;
  return *found;
}

std::string MemoryIndex::Encode() const {
  std::vector<ChunkOfVersion1> room;
  const std::span<const std::byte> stored = StoredEntries(*this, room);
  const std::string entries(reinterpret_cast<const char*>(stored.data()), stored.size());
  return entries + parent_path + StringOf(footer);
}

uint64_t MemoryIndex::ComputeChecksum() const {
  std::vector<ChunkOfVersion1> room;
  return Checksum(StoredEntries(*this, room), parent_path, footer);
}

bool MemoryIndex::Matches(const Chunk& chunk, std::span<const std::byte> stored) const {
  const uint64_t kept_bits = IsVersion1(footer) ? UINT32_MAX : UINT64_MAX;
  return (Checksum(stored, chunk.number) & kept_bits) == chunk.checksum;
}

uint64_t MemoryIndex::encoded_size() const {
  return footer.chunk_count * EntrySize(footer) + footer.parent_path_size + sizeof(footer);
}

std::optional<uint64_t> MemoryIndex::witness() const {
  if (footer.label.detail == 0) return std::nullopt;
  return (footer.label.detail - 1) * kFrameSize;
}

void MemoryIndex::set_witness(uint64_t offset) { footer.label.detail = offset / kFrameSize + 1; }

Catalogue CatalogueOf(const Lineage& lineage) {
  Catalogue catalogue;
  for (const Ancestor& ancestor : lineage) {
    if (ancestor.plain_index) catalogue.push_back(ancestor.plain_index);
  }
  return catalogue;
}

}  // namespace kvmcore::snapshot
