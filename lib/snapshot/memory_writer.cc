#include "snapshot/memory_writer.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "base/bits.h"
#include "snapshot/chunked_image.h"
#include "snapshot/codec.h"

namespace kvmcore::snapshot {
namespace {

constexpr uint64_t kWritebackStep = 8_MiB;
constexpr uint64_t kMaxWritebackLag = 64_MiB;

// The entries for the chunks of a window that hold any frame. Their data is not yet placed.
std::vector<Chunk> ChunksOf(const Window& window, const FrameMask& held) {
  std::vector<Chunk> chunks;
  for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
    Chunk chunk{};
    chunk.number = (window.offset + at) / kChunkSize;
    chunk.held = FramesOfChunk(held, at);
    chunk.data = FramesOfChunk(window.frames, at);
    if (chunk.held != 0) chunks.push_back(chunk);
  }
  return chunks;
}

// Closes the gaps between the chunk's frames of data in the window's buffer, and returns them.
std::span<const std::byte> GatherData(const Window& window, const Chunk& chunk) {
  std::byte* const start = window.buffer + (chunk.number * kChunkSize - window.offset);
  std::byte* end = start;
  for (size_t frame = 0; frame < kChunkFrames; ++frame) {
    if (!HasBit(chunk.data, frame)) continue;
    const std::byte* source = start + frame * kFrameSize;
    if (source != end) std::memcpy(end, source, kFrameSize);
    end += kFrameSize;
  }
  return {start, end};
}

void NoteStoredBytes(std::span<const std::byte> stored, Chunk& chunk) {
  chunk.size = stored.size();
  chunk.checksum = Checksum(stored, chunk.number);
}

}  // namespace

absl::Status MemoryWriter::WriteWindow(Window& window, const FrameMask& zeros) {
  const FrameMask given = window.frames;
  ASSIGN_OR_RETURN(const Earlier earlier, TakeBack(window, given | zeros));
  const FrameMask held = plan_.diff ? window.frames | zeros | earlier.held : window.frames;
  if (!is_raw()) return WritePacked(window, held);
  // Zeros are left as holes, unless the file has data there.
  const FrameMask written_zeros = plan_.plain ? zeros & held : zeros & earlier.data;
  return WriteRaw(window, held, given | written_zeros);
}

// A chunk has one entry and one checksum, so to change a frame is to store its chunk again.
absl::StatusOr<MemoryWriter::Earlier> MemoryWriter::TakeBack(Window& window,
                                                             const FrameMask& named) {
  const auto start_of = [&](const Chunk& chunk) {
    return chunk.number * kChunkSize - window.offset;
  };
  const auto is_replaced = [&](const Chunk& chunk) {
    return FramesOfChunk(named, start_of(chunk)) != 0;
  };
  std::vector<Chunk> replaced;
  {
    const MutexLock lock(mutex_);
    if (!chunks_.contains(window.offset)) return Earlier();
    std::vector<Chunk>& chunks = chunks_.at(window.offset);
    std::ranges::copy_if(chunks, std::back_inserter(replaced), is_replaced);
    std::erase_if(chunks, is_replaced);
  }

  Earlier earlier;
  for (const Chunk& chunk : replaced) {
    const uint64_t start = start_of(chunk);
    const uint32_t kept = chunk.data & ~FramesOfChunk(named, start);
    if (kept != 0) RETURN_IF_ERROR(ReadBack(chunk, kept, window.buffer + start));
    window.frames |= FrameMask(kept) << (start / kFrameSize);
    earlier.held |= FrameMask(chunk.held) << (start / kFrameSize);
    earlier.data |= FrameMask(chunk.data) << (start / kFrameSize);
  }
  return earlier;
}

absl::Status MemoryWriter::ReadBack(const Chunk& chunk, uint32_t frames, std::byte* place) const {
  if (is_raw()) {
    for (const Extent& run : RunsInChunk(0, frames)) {
      RETURN_IF_ERROR(
          file_.Read(chunk.number * kChunkSize + run.offset, {place + run.offset, run.size}));
    }
    return absl::OkStatus();
  }
  std::array<std::byte, kChunkSize> stored_room;
  std::array<std::byte, kChunkSize> data_room;
  const std::span<std::byte> stored = std::span(stored_room).first(chunk.size);
  const std::span<std::byte> data =
      std::span(data_room).first(std::popcount(chunk.data) * kFrameSize);
  RETURN_IF_ERROR(file_.Read(chunk.offset, stored));
  const bool is_compressed = chunk.codec != Codec::kNone;
  if (is_compressed && !Inflate(chunk.codec, stored, data)) {
    return DataLoss("{} does not hold what was written to it", file_.name());
  }
  SpreadFrames(is_compressed ? data.data() : stored.data(), chunk.data, frames, place);
  return absl::OkStatus();
}

void MemoryWriter::AddToIndex(std::span<const Chunk> chunks) {
  if (chunks.empty()) return;
  std::vector<Chunk>& of_window = chunks_[AlignDown(chunks[0].number * kChunkSize, kWindowSize)];
  of_window.insert(of_window.end(), chunks.begin(), chunks.end());
}

absl::Status MemoryWriter::WriteRaw(Window& window, const FrameMask& held,
                                    const FrameMask& written) {
  for (size_t frame = 0; frame < written.size(); ++frame) {
    const bool is_written_zeros = written[frame] && !window.frames[frame];
    if (is_written_zeros) std::memset(window.buffer + frame * kFrameSize, 0, kFrameSize);
  }
  RETURN_IF_ERROR(window.ForEachRun(written, std::bind_front(&PartialFile::Write, &file_)));

  std::vector<Chunk> chunks = ChunksOf(window, held);
  for (Chunk& chunk : chunks) NoteStoredBytes(GatherData(window, chunk), chunk);
  {
    const MutexLock lock(mutex_);
    AddToIndex(chunks);
  }
  return KeepTheDiskBusy(written.count() * kFrameSize);
}

// The stored chunks are lined up at the start of the window's buffer, and go out in one write.
absl::Status MemoryWriter::WritePacked(Window& window, const FrameMask& held) {
  std::vector<Chunk> chunks = ChunksOf(window, held);
  std::array<std::byte, kChunkSize> room;
  uint64_t size = 0;
  for (Chunk& chunk : chunks) {
    const std::span<const std::byte> data = GatherData(window, chunk);
    const std::span<const std::byte> stored = Compress(data, room);
    chunk.codec = stored.size() < data.size() ? Codec::kLz4 : Codec::kNone;
    NoteStoredBytes(stored, chunk);
    std::memmove(window.buffer + size, stored.data(), stored.size());
    chunk.offset = size;
    size += stored.size();
  }

  uint64_t start = 0;
  {
    const MutexLock lock(mutex_);
    start = packed_end_;
    packed_end_ += size;
    for (Chunk& chunk : chunks) chunk.offset += start;
    AddToIndex(chunks);
  }
  RETURN_IF_ERROR(file_.Write(start, {window.buffer, size}));
  return KeepTheDiskBusy(size);
}

// The disk works while we do. It is never far behind, since the last sync cannot be cancelled.
absl::Status MemoryWriter::KeepTheDiskBusy(uint64_t more_bytes) {
  if (file_.is_nameless()) return absl::OkStatus();  // It is never synced.
  const uint64_t before = written_.fetch_add(more_bytes);
  const auto passed = [&](uint64_t step) { return before / step != (before + more_bytes) / step; };
  if (!passed(kWritebackStep)) return absl::OkStatus();
  const unsigned wait = passed(kMaxWritebackLag) ? SYNC_FILE_RANGE_WAIT_BEFORE : 0;
  // Waiting takes the file's write error, which the last sync would then not see.
  if (sync_file_range(file_.fd(), 0, 0, wait | SYNC_FILE_RANGE_WRITE) != 0 && errno != ENOSYS) {
    return ErrnoError("cannot write {}", file_.name());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const MemoryIndex>> MemoryWriter::Finish(
    const std::filesystem::path& path, const Id& id) {
  const MutexLock lock(mutex_);
  auto index = std::make_shared<MemoryIndex>();
  for (const auto& [window, chunks] : std::exchange(chunks_, {})) {
    index->chunks.insert(index->chunks.end(), chunks.begin(), chunks.end());
  }
  std::ranges::sort(index->chunks, {}, &Chunk::number);

  MemoryFooter& footer = index->footer;
  footer.label = {.magic = kMemoryMagic, .id = id};
  footer.memory_size = plan_.size;
  footer.chunk_count = index->chunks.size();
  footer.is_raw = is_raw() ? 1 : 0;
  if (plan_.witness) index->set_witness(*plan_.witness);
  if (!plan_.parents.empty()) {
    index->parent_path = plan_.parents[0].path.lexically_relative(path.parent_path());
    footer.parent_path_size = index->parent_path.size();
    footer.parent = plan_.parents[0].id;
  }
  footer.checksum = index->ComputeChecksum();

  if (plan_.plain) {
    RETURN_IF_ERROR(file_.Resize(plan_.size));
    return index;
  }
  const uint64_t data_end = is_raw() ? plan_.size : packed_end_;
  const std::string encoded = index->Encode();
  RETURN_IF_ERROR(file_.Write(data_end, std::as_bytes(std::span(encoded))));
  return index;
}

}  // namespace kvmcore::snapshot
