#include "cache/entry.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <bit>
#include <chrono>

#include "base/bits.h"
#include "base/file.h"

namespace kvmcore::cache {
namespace {

constexpr snapshot::Magic kEntryMagic = {'K', 'V', 'M', 'C', 'P', 'G', 'S', '1'};
constexpr auto kEntryName = "a file of the page cache";

constexpr uint64_t kClaimed = uint64_t{1} << snapshot::kWindowChunks;
constexpr uint64_t kAllChunks = kClaimed - 1;
constexpr uint64_t kPastMakingHuge = kClaimed << 1;

uint64_t BitOfChunk(uint64_t offset) {
  return uint64_t{1} << (offset % kWindowSize / snapshot::kChunkSize);
}

FileIdentity IdentityIn(const struct stat& info) {
  return {.device = info.st_dev,
          .inode = info.st_ino,
          .size = static_cast<uint64_t>(info.st_size),
          .changed = info.st_ctim.tv_sec * 1'000'000'000 + info.st_ctim.tv_nsec};
}

}  // namespace

std::optional<FileIdentity> FileIdentity::Of(int fd) {
  struct stat info{};
  if (fstat(fd, &info) != 0) return std::nullopt;
  return IdentityIn(info);
}

std::optional<FileIdentity> FileIdentity::Of(const std::filesystem::path& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return IdentityIn(info);
}

uint64_t Entry::RecordSize(uint64_t memory_size) {
  const uint64_t words = DivideUp(memory_size, kWindowSize);
  return AlignUp(sizeof(Header) + words * sizeof(uint64_t), HostPageSize());
}

uint64_t Entry::DataStart(uint64_t memory_size) {
  return AlignUp(RecordSize(memory_size), kWindowSize);
}

absl::Status Entry::CheckFileSizeLimit(const Origin& origin) {
  rlimit limit = {.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (DataStart(origin.memory_size) + origin.memory_size <= limit.rlim_cur) return absl::OkStatus();
  return ResourceExhausted("{} would be larger than ulimit -f allows", kEntryName);
}

absl::Status Entry::Format(int fd, const Origin& origin) {
  const uint64_t size = DataStart(origin.memory_size) + origin.memory_size;
  // The record is used through a mapping, where a lack of room would be a signal.
  const auto record_size = static_cast<off_t>(RecordSize(origin.memory_size));
  if (ftruncate(fd, static_cast<off_t>(size)) != 0 || fallocate(fd, 0, 0, record_size) != 0) {
    return ErrnoError("cannot make {}", kEntryName);
  }
  RETURN_IF_ERROR(WriteAll(fd, kEntryName, offsetof(Header, origin), BytesOf(origin)));
  return WriteAll(fd, kEntryName, offsetof(Header, magic), BytesOf(kEntryMagic));
}

absl::StatusOr<std::unique_ptr<Entry>> Entry::Map(Fd file) {
  Header header{};
  RETURN_IF_ERROR(ReadAll(file.get(), kEntryName, 0, WritableBytesOf(header)));
  const uint64_t memory_size = std::min(header.origin.memory_size, kMaxMemory);
  const uint64_t size = DataStart(memory_size) + memory_size;
  if (header.magic != kEntryMagic || std::cmp_not_equal(lseek(file.get(), 0, SEEK_END), size)) {
    return DataLoss("{} is unfinished, or of another version", kEntryName);
  }
  ASSIGN_OR_RETURN(Mapping record, Mapping::Create(RecordSize(memory_size), HostPageSize(),
                                                   MAP_SHARED, file.get()));
  madvise(record.data(), record.size(), MADV_DONTFORK);  // A child's copy would keep the lock.
  return std::unique_ptr<Entry>(
      new Entry(std::move(file), std::move(record), memory_size, DataStart(memory_size)));
}

absl::StatusOr<std::unique_ptr<Entry>> Entry::OfAForksFile(Fd file, uint64_t memory_size) {
  ASSIGN_OR_RETURN(Mapping record, Mapping::Create(RecordSize(memory_size), HostPageSize(),
                                                   MAP_PRIVATE | MAP_ANONYMOUS));
  std::unique_ptr<Entry> entry(
      new Entry(std::move(file), std::move(record), memory_size, /*data_start=*/0));
  entry->set_quota(DivideUp(memory_size, kWindowSize));
  for (uint64_t offset = 0; offset < memory_size; offset += kWindowSize) {
    entry->WordOf(offset) = kAllChunks | kClaimed | kPastMakingHuge;
  }
  return entry;
}

std::filesystem::path Entry::memory_file() const {
  const std::array<char, PATH_MAX>& text = header().memory_file;
  return std::string(text.data(), strnlen(text.data(), text.size()));
}

void Entry::NoteUse(const std::filesystem::path& memory_file) {
  Atomic(header().last_used) = std::chrono::system_clock::now().time_since_epoch().count();
  if (this->memory_file() == memory_file) return;
  std::array<char, PATH_MAX> text{};
  memory_file.native().copy(text.data(), text.size());
  header().memory_file = text;
}

std::atomic_ref<uint64_t> Entry::WordOf(uint64_t offset) const {
  auto* words = reinterpret_cast<uint64_t*>(record_.data() + sizeof(Header));
  return Atomic(words[offset / kWindowSize]);
}

uint64_t Entry::held_bytes() const {
  uint64_t chunks = 0;
  for (uint64_t offset = 0; offset < memory_size_; offset += kWindowSize) {
    chunks += std::popcount(WordOf(offset) & kAllChunks);
  }
  return chunks * snapshot::kChunkSize;
}

bool Entry::HasChunk(uint64_t offset) const { return (WordOf(offset) & BitOfChunk(offset)) != 0; }
bool Entry::HasWindow(uint64_t offset) const { return (WordOf(offset) & kAllChunks) == kAllChunks; }
bool Entry::IsClaimed(uint64_t offset) const { return (WordOf(offset) & kClaimed) != 0; }

// The count comes first, so that a kill in between wastes room and does not overrun it.
bool Entry::Claim(uint64_t offset) {
  const std::atomic_ref<uint64_t> claimed = Atomic(header().claimed);
  uint64_t before = claimed;
  do {
    if (IsClaimed(offset)) return true;
    if (before >= quota()) return false;
  } while (!claimed.compare_exchange_weak(before, before + 1));
  const bool another_was_first = (WordOf(offset).fetch_or(kClaimed) & kClaimed) != 0;
  if (another_was_first) --claimed;
  return true;
}

bool Entry::PutChunk(uint64_t offset, snapshot::ChunkBuffer bytes) {
  if (!WriteAll(fd(), kEntryName, PlaceOf(offset), bytes).ok()) return false;
  WordOf(offset) |= BitOfChunk(offset);
  return true;
}

void Entry::MakeHuge(uint64_t offset) {
  if (IsPastMakingHuge(offset)) return;
  const bool is_huge = MakeHugePageIn(fd(), PlaceOf(offset));
  // Linux refuses while a page is busy, or a clone may fault on one of the window's holes.
  const bool may_work_later = !is_huge && (errno == EAGAIN || !HasWindow(offset));
  if (!may_work_later) WordOf(offset) |= kPastMakingHuge;
}

bool Entry::IsPastMakingHuge(uint64_t offset) const {
  return (WordOf(offset) & kPastMakingHuge) != 0;
}

}  // namespace kvmcore::cache
