#include "store/chunk_file.h"

#include <fcntl.h>

#include <cstring>

#include "base/bits.h"
#include "base/file.h"
#include "snapshot/format.h"

namespace kvmcore::store {
namespace {

constexpr auto kChunkFileName = "the store's cache";
constexpr uint64_t kWholeMark = 1;

// Zero for a hole.
uint64_t WordAt(const Fd& file, uint64_t offset) {
  uint64_t word = 0;
  const ssize_t count = pread(file.get(), &word, sizeof(word), static_cast<off_t>(offset));
  return count == sizeof(word) ? word : 0;
}

uint64_t SlotChecksum(uint64_t slot, std::span<const std::byte> stored) {
  return snapshot::Checksum(stored, slot) | 1;
}

bool LockByte(const Fd& file, uint64_t offset, int16_t type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(offset);
  lock.l_len = 1;
  return fcntl(file.get(), F_OFD_SETLK, &lock) == 0 || errno != EAGAIN;
}

}  // namespace

bool ChunkFile::Read(uint64_t slot, std::span<std::byte> stored) const {
  const uint64_t checksum = WordAt(file_, slot + stored.size());
  return checksum != 0 && ReadAll(file_.get(), kChunkFileName, slot, stored).ok() &&
         SlotChecksum(slot, stored) == checksum;
}

bool ChunkFile::SeemsToHave(Extent chunk) const { return WordAt(file_, chunk.end()) != 0; }

absl::Status ChunkFile::Write(uint64_t slot, std::span<const std::byte> stored) const {
  std::array<std::byte, snapshot::kChunkSize + sizeof(uint64_t)> whole;
  const uint64_t checksum = SlotChecksum(slot, stored);
  std::memcpy(whole.data(), stored.data(), stored.size());
  std::memcpy(&whole[stored.size()], &checksum, sizeof(checksum));
  return WriteAll(file_.get(), kChunkFileName, slot,
                  std::span(whole).first(SlotSize(stored.size())));
}

bool ChunkFile::Claim(uint64_t slot) const { return LockByte(file_, slot, F_WRLCK); }

void ChunkFile::Release(uint64_t slot) const { LockByte(file_, slot, F_UNLCK); }

absl::Status ChunkFile::MarkWhole() const {
  if (fdatasync(file_.get()) != 0) return ErrnoError("cannot write {}", kChunkFileName);
  return WriteAll(file_.get(), kChunkFileName, 0, BytesOf(kWholeMark));
}

bool ChunkFile::is_marked_whole() const { return WordAt(file_, 0) == kWholeMark; }

}  // namespace kvmcore::store
