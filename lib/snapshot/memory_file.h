// One memory file: packed, raw or plain. It is untrusted. Thread-safe.
#pragma once

#include <fcntl.h>

#include <filesystem>
#include <memory>
#include <optional>

#include "base/file.h"
#include "kvmcore/snapshot/files.h"
#include "snapshot/chunk_supplier.h"
#include "snapshot/memory_index.h"

namespace kvmcore::snapshot {

// Where a snapshot's memory is for a moment while it replaces another's, or after a kill just then.
std::filesystem::path InterimPath(const std::filesystem::path& memory, const Id& id);
// The same, as kvmcore 0.1 named it.
std::filesystem::path FormerInterimPath(const std::filesystem::path& memory, const Id& id);

// What a file in memory is sealed with, once it is whole.
inline constexpr int kSealsOfAWholeFile = F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW;

// A copy shares the open file.
class MemoryFile {
 public:
  // Refuses the memory of any other snapshot than `id`, unless the file is plain and so cannot say
  // whose it is. Messages call the file `role`.
  static absl::StatusOr<MemoryFile> Open(std::string_view role, const std::filesystem::path& path,
                                         const Id& id, const Catalogue& catalogue);
  // The same, but with no look for an interim file.
  static absl::StatusOr<MemoryFile> OpenExactly(std::string_view role,
                                                const std::filesystem::path& path, const Id& id,
                                                const Catalogue& catalogue);

  // An open file with an index of its own. `path` says where it was found, if it has a name.
  static absl::StatusOr<MemoryFile> Adopt(Fd fd, const std::filesystem::path& path = {});

  // For a packed file that has only its index. Each error of the supplier's becomes an aborted one.
  void SupplyFrom(std::shared_ptr<ChunkSupplier> supplier) { supplier_ = std::move(supplier); }
  bool is_supplied() const { return supplier_ != nullptr; }

  const std::filesystem::path& path() const { return path_; }  // Absolute.
  // A fork's files have no name. Those that are in memory can never change.
  bool is_nameless() const { return path_.empty(); }
  bool is_in_memory() const { return is_in_memory_; }
  const InputFile& file() const { return *file_; }
  const MemoryFooter& footer() const { return index_->footer; }
  const Id& id() const { return index_->id(); }
  MemoryFormat format() const {
    return footer().is_raw ? MemoryFormat::kRaw : MemoryFormat::kPacked;
  }
  bool is_plain() const { return plain_; }
  std::filesystem::path parent_path() const;  // Empty for none.
  Ancestor AsAncestor() const;

  std::span<const Chunk> chunks() const { return index_->chunks; }
  std::optional<Chunk> Find(uint64_t number) const;
  std::vector<Extent> HeldExtents() const;  // The frames that it decides.
  // Where in the memory it has frames that are not zeros, widened to whole windows.
  std::vector<Extent> DataWindows() const;
  // Has the kernel begin to read the chunks that hold `extent` of the memory.
  void Advise(Extent extent) const;
  // Checks the frames of `chunk.data`, and puts them one after another in `frames`.
  absl::Status Read(const Chunk& chunk, std::span<std::byte, kChunkSize> frames) const;
  // Checks the chunk's stored bytes, and puts them in `stored`, which is as large.
  absl::Status ReadStored(const Chunk& chunk, std::span<std::byte> stored) const;

  // Says which plain diffs lie above this file. A client may have merged them into it, so what they
  // hold is no longer checked here.
  void ExpectMerges(Catalogue diffs) { newer_diffs_ = std::move(diffs); }
  // A plain file does not say whose it is, so this checks a few of its chunks against the index.
  absl::Status CheckSamples() const;

  // Checks all that it has of a window, in whose buffer it works.
  absl::Status Verify(const Window& window) const;

 private:
  explicit MemoryFile(InputFile file) : file_(std::make_shared<InputFile>(std::move(file))) {}

  absl::Status UseOwnIndex();
  absl::Status UsePlainIndex(std::shared_ptr<const MemoryIndex> index);

  absl::StatusOr<bool> HasBeenMerged() const;
  bool MayBeMergedOver(uint64_t number) const;
  bool IsHole(Extent extent) const;
  absl::Status DamageIn(const Chunk& chunk) const;
  absl::Status ReadInPlace(const Chunk& chunk, std::span<std::byte> frames) const;
  absl::Status ReadChecked(const Chunk& chunk, std::span<std::byte, kChunkSize> frames) const;

  std::shared_ptr<const InputFile> file_;
  std::filesystem::path path_;
  std::shared_ptr<const MemoryIndex> index_;
  std::shared_ptr<ChunkSupplier> supplier_;
  Catalogue newer_diffs_;
  bool is_in_memory_ = false;
  bool plain_ = false;
  // It is a plain diff that a client has laid over its base. So it holds all of the memory, though
  // the index describes only the diff.
  bool merged_ = false;
};

}  // namespace kvmcore::snapshot
