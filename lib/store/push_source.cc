#include "store/push_source.h"

#include <bit>

#include "base/thread.h"
#include "machine/snapshot_contents.h"
#include "snapshot/codec.h"
#include "snapshot/working_set.h"
#include "store/bytes.h"
#include "store/layout.h"
#include "store/parallel.h"

namespace kvmcore::store {
namespace {

using snapshot::Codec;
using snapshot::kChunkSize;

// Leaves the frames that are not zeros at the start of `buffer`, with no gaps between them.
absl::Status ReadFlattened(const snapshot::MemoryImage& image, StoredChunk& chunk,
                           snapshot::ChunkBuffer buffer) {
  const uint64_t frames =
      std::min(kChunkSize, image.size() - chunk.number * kChunkSize) / kFrameSize;
  chunk.held = (1U << frames) - 1;
  ASSIGN_OR_RETURN(const uint32_t filled, image.ReadChunk(chunk.number, chunk.held, buffer));
  chunk.data = 0;
  for (size_t frame = 0; frame < frames; ++frame) {
    const std::span<const std::byte> bytes = buffer.subspan(frame * kFrameSize, kFrameSize);
    if (!HasBit(filled, frame) || AllZeros(bytes)) continue;
    std::memmove(&buffer[std::popcount(chunk.data) * kFrameSize], bytes.data(), kFrameSize);
    chunk.data |= 1U << frame;
  }
  return absl::OkStatus();
}

std::string NoteStored(std::span<const std::byte> stored, StoredChunk& chunk) {
  const bool has_shrunk = stored.size() < std::popcount(chunk.data) * kFrameSize;
  chunk.size = stored.size();
  chunk.codec = has_shrunk ? Codec::kLz4 : Codec::kNone;
  chunk.hash = Sha256(TextOf(stored));
  return std::string(TextOf(stored));
}

}  // namespace

absl::StatusOr<PushSource> PushSource::Of(const Snapshot& snapshot) {
  RETURN_IF_ERROR(LoadDigests());
  const auto& contents = SnapshotInternals::ContentsOf(snapshot);
  if (!contents.image) return FailedPrecondition("the snapshot was opened without its memory");
  PushSource source(snapshot);
  source.AddLayersOf(0, *contents.image);
  for (size_t i = 0; i < contents.disks.size(); ++i) {
    source.AddLayersOf(i + 1, *contents.disks[i].image);
  }
  return source;
}

void PushSource::AddLayersOf(uint32_t image_number, const snapshot::MemoryImage& image) {
  if (std::ranges::any_of(image.files(), &snapshot::MemoryFile::is_plain)) {
    layers_.push_back({.image_number = image_number, .image = &image, .file = nullptr});
    return;
  }
  for (const snapshot::MemoryFile& file : image.files()) {
    layers_.push_back({.image_number = image_number, .image = &image, .file = &file});
  }
}

Layer PushSource::Outline(const SourceLayer& local) {
  Layer layer = {.image = local.image_number, .id = local.image->id(), .size = local.image->size()};
  const auto add = [&](uint64_t number) { layer.chunks.emplace_back().number = number; };
  if (local.file != nullptr) {
    layer.id = local.file->id();
    for (const snapshot::Chunk& chunk : local.file->chunks()) add(chunk.number);
    return layer;
  }
  for (const Extent& windows : local.image->DataWindows()) {
    const uint64_t end = std::min(windows.end(), layer.size);
    for (uint64_t at = windows.offset; at < end; at += kChunkSize) add(at / kChunkSize);
  }
  return layer;
}

absl::StatusOr<std::string> PushSource::Encode(const SourceLayer& local, StoredChunk& chunk) {
  std::array<std::byte, kChunkSize> buffer;
  if (local.file == nullptr) {
    RETURN_IF_ERROR(ReadFlattened(*local.image, chunk, buffer));
  } else {
    const snapshot::Chunk own = local.file->Find(chunk.number).value_or(snapshot::Chunk());
    chunk.held = own.held;
    chunk.data = own.data;
    if (own.codec == Codec::kLz4) {  // Compressing its data would give these bytes again.
      const std::span<std::byte> stored = std::span(buffer).first(own.size);
      RETURN_IF_ERROR(local.file->ReadStored(own, stored));
      return NoteStored(stored, chunk);
    }
    if (own.data != 0) RETURN_IF_ERROR(local.file->Read(own, buffer));
  }
  std::array<std::byte, kChunkSize> room;
  const auto data = std::span(buffer).first(std::popcount(chunk.data) * kFrameSize);
  return NoteStored(snapshot::Compress(data, room), chunk);
}

absl::StatusOr<Manifest> PushSource::Describe(const Progress& progress,
                                              const std::stop_token& cancel) const {
  const auto& contents = SnapshotInternals::ContentsOf(snapshot_);
  Manifest manifest;
  manifest.state = contents.file;
  manifest.summary = {.id = contents.file.id, .memory_bytes = contents.config.memory};
  manifest.working_set = snapshot::WorkingSet(*contents.image, {}).SureList();

  uint64_t total = 0;
  for (const SourceLayer& local : layers_) {
    total += manifest.layers.emplace_back(Outline(local)).chunks.size();
    if (total <= kMaxSnapshotChunks) continue;
    return OutOfRange("a store takes a snapshot with up to {} of data",
                      FormatSize(kMaxSnapshotChunks * kChunkSize));
  }

  std::atomic<uint64_t> done = 0;
  const auto report = [&] {
    if (progress) progress(done * kChunkSize, total * kChunkSize);
  };
  for (size_t layer = 0; layer < layers_.size(); ++layer) {
    std::vector<StoredChunk>& chunks = manifest.layers[layer].chunks;
    const auto describe = [&](size_t index) {
      if (cancel.stop_requested()) return absl::CancelledError("the push was cancelled");
      ++done;
      return Encode(layers_[layer], chunks[index]).status();
    };
    RETURN_IF_ERROR(InParallel(chunks.size(), UsableCpus(), describe, report));
  }
  return manifest;
}

absl::StatusOr<std::string> PushSource::Read(uint32_t layer, const StoredChunk& chunk) const {
  StoredChunk again = chunk;
  ASSIGN_OR_RETURN(std::string stored, Encode(layers_[layer], again));
  if (again.hash == chunk.hash) return stored;
  return FailedPrecondition("the snapshot's files were changed while it was being pushed");
}

}  // namespace kvmcore::store
