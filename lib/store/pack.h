// An object that holds many chunks. It begins with a list of them, so that a push can learn what
// the store has, even from one that never wrote its manifest.
#pragma once

#include <string>
#include <vector>

#include "base/bits.h"
#include "snapshot/format.h"
#include "store/bytes.h"
#include "store/digest.h"

namespace kvmcore::store {

struct PackEntry {
  Digest hash;
  uint32_t offset;  // From the start of the pack.
  uint32_t size;
};
static_assert(sizeof(PackEntry) == 40);

// The entries are followed by their checksum.
inline uint64_t PackListSize(size_t chunks) {
  return chunks * sizeof(PackEntry) + sizeof(uint64_t);
}

inline std::string EncodePackList(std::span<const PackEntry> entries) {
  return std::string(TextOf(entries)) + StringOf(snapshot::Checksum(std::as_bytes(entries)));
}

// Empty if it is damaged.
inline std::vector<PackEntry> DecodePackList(std::string_view bytes) {
  std::vector<PackEntry> entries = ItemsIn<PackEntry>(bytes);
  if (EncodePackList(entries) != bytes) entries.clear();
  return entries;
}

}  // namespace kvmcore::store
