// What a memory file holds, and where. It is untrusted.
//
// An index ends the file that it describes, unless that file is plain: as long as the memory, as
// Firecracker's are. The index of a plain file is in the state file of each snapshot that needs it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "snapshot/format.h"

namespace kvmcore::snapshot {

struct MemoryIndex {
  // Reads the one that ends `end` bytes into `file`.
  static absl::StatusOr<std::shared_ptr<const MemoryIndex>> Read(const InputFile& file,
                                                                 uint64_t end);
  std::string Encode() const;
  uint64_t encoded_size() const;
  // What `footer.checksum` should be.
  uint64_t ComputeChecksum() const;
  // Whether `stored` has the checksum that this index gives for `chunk`.
  bool Matches(const Chunk& chunk, std::span<const std::byte> stored) const;

  const Id& id() const { return footer.label.id; }
  std::optional<Chunk> Find(uint64_t number) const;

  // Of a plain diff: the offset of a frame that it does not hold, and that is not zeros. That frame
  // is zeros in the diff as it was written, and not once a client has merged it onto its base.
  std::optional<uint64_t> witness() const;
  void set_witness(uint64_t offset);

  std::vector<Chunk> chunks;
  std::string parent_path;  // Relative to the file's directory. Empty for none.
  MemoryFooter footer;
};

// The indexes of the plain files in a chain.
using Catalogue = std::vector<std::shared_ptr<const MemoryIndex>>;

// A memory file that a later diff may name, without holding it open.
struct Ancestor {
  std::filesystem::path path;  // Absolute.
  Id id;
  std::shared_ptr<const MemoryIndex> plain_index;  // Null unless the file is plain.
};
using Lineage = std::vector<Ancestor>;  // Newest first.

inline constexpr size_t kMaxChainFiles = 256;

// All but the newest.
inline Lineage ParentsIn(const Lineage& lineage) { return {lineage.begin() + 1, lineage.end()}; }

Catalogue CatalogueOf(const Lineage& lineage);

}  // namespace kvmcore::snapshot
