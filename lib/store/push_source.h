// A local snapshot as a push sees it: layers of chunks, each in the bytes that a store keeps.
// Thread-safe.
#pragma once

#include "kvmcore/machine/snapshot.h"
#include "snapshot/memory_image.h"
#include "store/manifest.h"

namespace kvmcore::store {

class PushSource {
 public:
  static absl::StatusOr<PushSource> Of(const Snapshot& snapshot);

  // Reads and hashes all of it. The chunks of the result have no places yet.
  absl::StatusOr<Manifest> Describe(const Progress& progress, const std::stop_token& cancel) const;
  // Returns the stored bytes of a chunk that `Describe` gave.
  absl::StatusOr<std::string> Read(uint32_t layer, const StoredChunk& chunk) const;

 private:
  // One file. But a client may have merged plain files, whose indexes then do not describe them, so
  // an image that has any is one layer, with no `file`.
  struct SourceLayer {
    uint32_t image_number;
    const snapshot::MemoryImage* image;
    const snapshot::MemoryFile* file;
  };

  explicit PushSource(Snapshot snapshot) : snapshot_(std::move(snapshot)) {}

  void AddLayersOf(uint32_t image_number, const snapshot::MemoryImage& image);
  static Layer Outline(const SourceLayer& local);
  // Given the chunk's number, sets all else but its place.
  static absl::StatusOr<std::string> Encode(const SourceLayer& local, StoredChunk& chunk);

  Snapshot snapshot_;
  std::vector<SourceLayer> layers_;
};

}  // namespace kvmcore::store
