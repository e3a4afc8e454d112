// A snapshot's memory: its own file over those of its parents. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "snapshot/chunked_image.h"
#include "snapshot/memory_file.h"

namespace kvmcore::snapshot {

class MemoryImage final : public ChunkedImage {
 public:
  static absl::StatusOr<std::shared_ptr<MemoryImage>> Open(const std::filesystem::path& path,
                                                           const Id& id,
                                                           const Catalogue& catalogue = {},
                                                           const std::string& role = "memory file");

  // For files that do not name their parents, as a fork's do not. They are newest first.
  static absl::StatusOr<std::shared_ptr<MemoryImage>> Stack(std::vector<MemoryFile> files);

  // Newest first.
  std::span<const MemoryFile> files() const { return files_; }
  Lineage lineage() const;
  bool is_one_raw_file() const {
    return files_.size() == 1 && files_[0].format() == MemoryFormat::kRaw;
  }
  bool is_of_a_fork() const { return files_[0].is_nameless(); }
  // Then its files are of no use to another process, and so cannot be a diff's or a fork's parents.
  bool is_supplied() const { return files_[0].is_supplied(); }
  const Id& id() const { return files_[0].footer().label.id; }
  uint64_t size() const override { return files_[0].footer().memory_size; }

  // The frames that some file of the chain decides: a bit for each in one chunk, and all of them.
  uint32_t HeldFrames(uint64_t number) const;
  std::vector<Extent> HeldExtents() const;
  // The windows that may have frames that are not zeros.
  std::vector<Extent> DataWindows() const;

  absl::StatusOr<uint32_t> ReadChunk(uint64_t number, uint32_t wanted,
                                     ChunkBuffer buffer) const override {
    return ReadChunkAsOf(0, number, wanted, buffer);
  }
  // The same for the snapshot whose own file is `files()[layer]`.
  absl::StatusOr<uint32_t> ReadChunkAsOf(size_t layer, uint64_t number, uint32_t wanted,
                                         ChunkBuffer buffer) const;
  void Advise(Extent extent) const override;

  absl::Status Verify(const Progress& progress) const;

 private:
  std::vector<MemoryFile> files_;
};

}  // namespace kvmcore::snapshot
