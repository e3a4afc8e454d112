// The chunks of one layer that this host has fetched: a sparse file with a slot for each. Any
// number of processes fill and read it at once. Thread-safe.
//
// A slot holds the stored bytes, and then their checksum. Nothing else says what is there, so
// neither a kill nor a loss of power can make the file wrong, and it need not be synced.
#pragma once

#include <span>

#include <absl/status/status.h>

#include "base/extent.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::store {

class ChunkFile {
 public:
  static constexpr uint64_t kFirstSlot = 8;
  static uint64_t SlotSize(uint64_t stored_size) { return stored_size + sizeof(uint64_t); }

  explicit ChunkFile(Fd file) : file_(std::move(file)) {}

  // An extent here has a slot's offset, and the size of its stored bytes.
  bool Read(uint64_t slot, std::span<std::byte> stored) const;
  bool SeemsToHave(Extent chunk) const;
  absl::Status Write(uint64_t slot, std::span<const std::byte> stored) const;

  // Tells other processes that this one is fetching the chunk. False if one of them is.
  bool Claim(uint64_t slot) const;
  void Release(uint64_t slot) const;

  // For once every slot has been read.
  absl::Status MarkWhole() const;
  bool is_marked_whole() const;

 private:
  Fd file_;
};

}  // namespace kvmcore::store
