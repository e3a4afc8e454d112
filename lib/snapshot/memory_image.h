// A snapshot's memory: its own file over those of its parents. Thread-safe.
#pragma once

#include <memory>
#include <vector>

#include "base/image.h"
#include "kvmcore/paging/page_source.h"
#include "snapshot/memory_file.h"

namespace kvmcore::snapshot {

class MemoryImage final : public Image, public PageSource {
 public:
  static absl::StatusOr<std::shared_ptr<MemoryImage>> Open(const std::filesystem::path& path,
                                                           const Id& id,
                                                           const Catalogue& catalogue = {});

  // Newest first.
  std::span<const MemoryFile> files() const { return files_; }
  Lineage lineage() const;
  const Id& id() const { return files_[0].footer().label.id; }
  uint64_t size() const override { return files_[0].footer().memory_size; }

  // Takes any whole frames.
  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override;
  absl::Status ReadWindow(Window& window) const override;

  absl::Status Verify(const Progress& progress) const;

 private:
  // Reads the `wanted` frames of a chunk, each from the newest file that holds it, and returns
  // those that are not zeros. Only those are written. `place` is where frame `first_frame` goes.
  absl::StatusOr<uint32_t> ReadChunk(uint64_t number, uint32_t wanted, std::byte* place,
                                     size_t first_frame = 0) const;

  std::vector<MemoryFile> files_;
};

}  // namespace kvmcore::snapshot
