// A snapshot's memory: its own file over those of its parents. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "kvmcore/paging/page_source.h"
#include "snapshot/memory_file.h"

namespace kvmcore::snapshot {

class MemoryImage final : public PageSource {
 public:
  static absl::StatusOr<std::shared_ptr<MemoryImage>> Open(const std::filesystem::path& path,
                                                           const Id& id,
                                                           const Catalogue& catalogue = {});

  // Newest first.
  std::span<const MemoryFile> files() const { return files_; }
  Lineage lineage() const;
  const Id& id() const { return files_[0].footer().label.id; }
  uint64_t size() const { return files_[0].footer().memory_size; }

  // Takes any whole frames.
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override;
  // A `WindowReader`. It does not write where the frames are zeros.
  absl::Status ReadWindow(Window& window) const;

  absl::Status Verify(const Progress& progress) const;

 private:
  // Puts those of the `wanted` frames that are not zeros at their places in `chunk`, of which the
  // first `skipped` frames are not there, and returns which they were.
  absl::StatusOr<uint32_t> ReadChunk(uint64_t number, uint32_t wanted, std::byte* chunk,
                                     size_t skipped = 0) const;

  std::vector<MemoryFile> files_;
};

}  // namespace kvmcore::snapshot
