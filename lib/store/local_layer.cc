#include "store/local_layer.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/bits.h"
#include "base/mapping.h"
#include "snapshot/memory_index.h"

namespace kvmcore::store {
namespace {

std::string ChunkFileOf(const std::string& group) { return group + ".kvmcore-chunks"; }
std::string StandInOf(const std::string& group) { return group + ".kvmcore-index"; }

absl::StatusOr<Fd> OpenToRead(const std::filesystem::path& path) {
  Fd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  if (!file) return ErrnoError("cannot open {}", Quote(path.native()));
  return file;
}

}  // namespace

std::vector<uint64_t> SlotsOf(const Layer& layer) {
  std::vector<uint64_t> slots = {ChunkFile::kFirstSlot};
  slots.reserve(layer.chunks.size() + 1);
  for (const StoredChunk& chunk : layer.chunks) {
    slots.push_back(slots.back() + ChunkFile::SlotSize(chunk.size));
  }
  return slots;
}

absl::StatusOr<LocalLayer> LocalLayer::Open(const DiskCache& cache, const std::string& group) {
  ASSIGN_OR_RETURN(Fd chunks, cache.Hold(ChunkFileOf(group), /*create=*/true));
  return LocalLayer(cache, group, std::move(chunks));
}

bool LocalLayer::IsWhole(const DiskCache& cache, const std::string& group) {
  return ChunkFile(cache.Hold(ChunkFileOf(group), /*create=*/false).value_or(Fd()))
      .is_marked_whole();
}

std::filesystem::path LocalLayer::stand_in_path() const {
  return cache_->path() / StandInOf(group_);
}

// Every restore does this, and reading the index into memory would take several times as long.
absl::Status LocalLayer::CheckStandIn() const {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("stand-in", stand_in_path()));
  snapshot::MemoryFooter footer;
  RETURN_IF_ERROR(file.Read(file.size() - sizeof(footer), WritableBytesOf(footer)));
  const uint64_t end = file.size() - sizeof(footer);
  if (footer.chunk_count <= end / sizeof(snapshot::Chunk)) {
    ASSIGN_OR_RETURN(const Mapping all,
                     Mapping::Create(AlignUp(file.size(), HostPageSize()), HostPageSize(),
                                     MAP_PRIVATE | MAP_NORESERVE, file.fd()));
    const auto entries =
        std::span(all.data(), end).last(footer.chunk_count * sizeof(snapshot::Chunk));
    if (snapshot::Checksum(entries, "", footer) == footer.checksum) return absl::OkStatus();
  }
  return DataLoss("{} is damaged", file.name());
}

absl::Status LocalLayer::WriteStandIn(const Layer& layer) const {
  const std::vector<uint64_t> slots = SlotsOf(layer);
  snapshot::MemoryIndex index;
  index.chunks.reserve(layer.chunks.size());
  for (const StoredChunk& chunk : layer.chunks) {
    index.chunks.push_back({.number = chunk.number,
                            .held = chunk.held,
                            .data = chunk.data,
                            .offset = slots[index.chunks.size()],
                            .size = chunk.size,
                            .codec = chunk.codec,
                            .checksum = 0});
  }
  index.footer = {.memory_size = layer.size,
                  .chunk_count = index.chunks.size(),
                  .label = {.magic = snapshot::kMemoryMagic, .id = layer.id}};
  index.footer.checksum = index.ComputeChecksum();

  // A sound one that another clone has just written stays, or the two would share no pages.
  const absl::Status present = CheckStandIn();
  const bool replaces = !present.ok() && !absl::IsNotFound(present);
  return cache_->Write(StandInOf(group_), slots.back(), index.Encode(), replaces);
}

absl::StatusOr<StandIns::Files> LocalLayer::OpenForReading(uint32_t image) const {
  StandIns::Files files = {.image = image, .path = stand_in_path()};
  ASSIGN_OR_RETURN(files.index, OpenToRead(files.path));
  ASSIGN_OR_RETURN(files.chunks, OpenToRead(cache_->path() / ChunkFileOf(group_)));
  return files;
}

}  // namespace kvmcore::store
