#include "snapshot/memory_index.h"

#include <algorithm>
#include <bit>

#include <climits>

#include "base/bits.h"

namespace kvmcore::snapshot {
namespace {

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
  if (footer.is_raw) return chunk.size == data_size;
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
    RETURN_IF_ERROR(file.Read(start + done * sizeof(Chunk), std::as_writable_bytes(piece)));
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
  if (Checksum(index->chunks, index->parent_path, footer) != footer.checksum) return Damaged(file);
  return index;
}

std::optional<Chunk> MemoryIndex::Find(uint64_t number) const {
  const auto found = std::ranges::lower_bound(chunks, number, {}, &Chunk::number);
  if (found == chunks.end() || found->number != number) return std::nullopt;
  return *found;
}

std::string MemoryIndex::Encode() const {
  const std::string entries(reinterpret_cast<const char*>(chunks.data()),
                            chunks.size() * sizeof(Chunk));
  return entries + parent_path + StringOf(footer);
}

uint64_t MemoryIndex::encoded_size() const {
  return footer.chunk_count * sizeof(Chunk) + footer.parent_path_size + sizeof(footer);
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
