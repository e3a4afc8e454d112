#include "snapshot/memory_writer.h"

#include <fcntl.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/bits.h"
#include "base/mutex.h"
#include "snapshot/sweep.h"

namespace kvmcore::snapshot {
namespace {

constexpr int kCompressionLevel = 1;
constexpr uint64_t kWritebackStep = 8_MiB;
constexpr uint64_t kMaxWritebackLag = 64_MiB;

// Closes the gaps between the frames of `data`, and returns them.
std::span<std::byte> Gather(std::byte* chunk, uint32_t data) {
  size_t size = 0;
  for (; data != 0; data &= data - 1, size += kFrameSize) {
    std::byte* frame = chunk + std::countr_zero(data) * kFrameSize;
    if (frame != chunk + size) std::memcpy(chunk + size, frame, kFrameSize);
  }
  return {chunk, size};
}

void DropZeros(Window& window) {
  for (size_t i = 0; i < window.frames.size(); ++i) {
    if (window.frames[i] && AllZeros({window.buffer + i * kFrameSize, kFrameSize})) {
      window.frames[i] = false;
    }
  }
}

// See `MemoryIndex::witness`. A diff that has none holds all that is not zeros, and needs no base.
absl::StatusOr<std::optional<uint64_t>> FindWitness(const MemoryPlan& plan) {
  constexpr uint64_t kNone = UINT64_MAX;
  std::atomic<uint64_t> witness = kNone;
  const absl::Status status = Sweep(Complement(plan.extents, plan.size), {}, [&](Window& window) {
    RETURN_IF_ERROR(plan.read(window));
    DropZeros(window);
    return window.ForEachRun(window.frames, [&](uint64_t offset, std::span<std::byte>) {
      witness = offset;
      return absl::CancelledError();
    });
  });
  if (witness != kNone) return witness.load();
  RETURN_IF_ERROR(status);
  return std::nullopt;
}

class Writer {
 public:
  Writer(const PartialFile& file, const MemoryPlan& plan) : file_(file), plan_(plan) {}

  // Thread-safe.
  absl::Status Add(Window& window) {
    const FrameMask asked = window.frames;
    RETURN_IF_ERROR(plan_.read(window));
    const FrameMask unread = asked & ~window.frames;
    DropZeros(window);
    const FrameMask held = plan_.diff ? asked : window.frames;

    FrameMask in_place;
    if (raw()) in_place = plan_.plain ? held : window.frames;
    RETURN_IF_ERROR(window.ForEachRun(in_place & unread, [](uint64_t, std::span<std::byte> bytes) {
      std::ranges::fill(bytes, std::byte{0});
      return absl::OkStatus();
    }));
    RETURN_IF_ERROR(window.ForEachRun(in_place, std::bind_front(&PartialFile::Write, &file_)));

    std::vector<Chunk> chunks;
    const std::span<const std::byte> stored = Pack(window, held, chunks);
    const uint64_t offset = Book(chunks, stored.size());
    if (!raw()) RETURN_IF_ERROR(file_.Write(offset, stored));
    return KeepTheDiskBusy(raw() ? in_place.count() * kFrameSize : stored.size());
  }

  std::vector<Chunk> TakeChunks() {
    const MutexLock lock(mutex_);
    std::ranges::sort(index_, {}, &Chunk::number);
    return std::move(index_);
  }

  uint64_t data_end() {
    const MutexLock lock(mutex_);
    return raw() ? plan_.size : end_;
  }

 private:
  // The disk works while we do. It is never far behind, since the last sync cannot be cancelled.
  absl::Status KeepTheDiskBusy(uint64_t more_bytes) {
    const uint64_t before = written_.fetch_add(more_bytes);
    const auto passed = [&](uint64_t step) {
      return before / step != (before + more_bytes) / step;
    };
    if (!passed(kWritebackStep)) return absl::OkStatus();
    const unsigned wait = passed(kMaxWritebackLag) ? SYNC_FILE_RANGE_WAIT_BEFORE : 0;
    // Waiting takes the file's write error, which the last sync would then not see.
    if (sync_file_range(file_.fd(), 0, 0, wait | SYNC_FILE_RANGE_WRITE) != 0 && errno != ENOSYS) {
      return ErrnoError("cannot write {}", file_.name());
    }
    return absl::OkStatus();
  }

  bool raw() const { return plan_.format == MemoryFormat::kRaw; }

  // Leaves the chunks one after another at the start of the window's buffer.
  std::span<const std::byte> Pack(const Window& window, const FrameMask& held,
                                  std::vector<Chunk>& chunks) const {
    const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> zstd(
        raw() || window.frames.none() ? nullptr : ZSTD_createCCtx(), ZSTD_freeCCtx);
    std::array<std::byte, kChunkSize> compressed;
    size_t end = 0;
    for (uint64_t at = 0; at < kWindowSize; at += kChunkSize) {
      const auto number = static_cast<uint32_t>((window.offset + at) / kChunkSize);
      const uint16_t data = FramesOfChunk(window.frames, at);
      if (FramesOfChunk(held, at) == 0) continue;
      std::span<std::byte> stored = Gather(window.buffer + at, data);
      if (zstd && !stored.empty()) {
        const size_t size = ZSTD_compressCCtx(zstd.get(), compressed.data(), stored.size() - 1,
                                              stored.data(), stored.size(), kCompressionLevel);
        if (!ZSTD_isError(size))
          stored = {compressed.data(), size};  // Or else it would not shrink.
      }
      chunks.push_back({number, FramesOfChunk(held, at), data, end,
                        static_cast<uint32_t>(stored.size()),
                        static_cast<uint32_t>(Checksum(stored, number))});
      if (!raw()) std::memmove(window.buffer + end, stored.data(), stored.size());
      end += stored.size();
    }
    return {window.buffer, end};
  }

  // Returns where `size` bytes go in a packed file.
  uint64_t Book(std::vector<Chunk>& chunks, uint64_t size) {
    const MutexLock lock(mutex_);
    for (Chunk& chunk : chunks) chunk.offset = raw() ? 0 : end_ + chunk.offset;
    index_.insert(index_.end(), chunks.begin(), chunks.end());
    return std::exchange(end_, end_ + size);
  }

  const PartialFile& file_;
  const MemoryPlan& plan_;
  std::atomic<uint64_t> written_ = 0;
  Mutex mutex_;
  std::vector<Chunk> index_ ABSL_GUARDED_BY(mutex_);
  uint64_t end_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const MemoryIndex>> WriteMemory(const PartialFile& file,
                                                               const std::filesystem::path& path,
                                                               const Id& id,
                                                               const MemoryPlan& plan) {
  Writer writer(file, plan);
  RETURN_IF_ERROR(
      Sweep(plan.extents, plan.progress, [&](Window& window) { return writer.Add(window); }));

  auto index = std::make_shared<MemoryIndex>();
  MemoryFooter& footer = index->footer;
  index->chunks = writer.TakeChunks();
  footer.label = {.magic = kMemoryMagic, .id = id};
  footer.memory_size = plan.size;
  footer.chunk_count = index->chunks.size();
  footer.is_raw = plan.format == MemoryFormat::kRaw ? 1 : 0;
  bool needs_base = plan.diff;
  if (plan.diff && plan.plain) {
    ASSIGN_OR_RETURN(const std::optional<uint64_t> witness, FindWitness(plan));
    if (witness) index->set_witness(*witness);
    needs_base = witness.has_value();
  }
  if (needs_base && !plan.parents.empty()) {
    index->parent_path = plan.parents[0].path.lexically_relative(path.parent_path());
    footer.parent_path_size = index->parent_path.size();
    footer.parent = plan.parents[0].id;
  }
  footer.checksum = Checksum(index->chunks, index->parent_path, footer);

  if (plan.plain) {
    RETURN_IF_ERROR(file.Resize(plan.size));
  } else {
    const std::string encoded = index->Encode();
    RETURN_IF_ERROR(file.Write(writer.data_end(), std::as_bytes(std::span(encoded))));
  }
  return index;
}

}  // namespace kvmcore::snapshot
