#include "snapshot/working_set.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>

#include <algorithm>

#include "base/bits.h"
#include "base/poll_set.h"
#include "base/thread.h"
#include "snapshot/state_file.h"

namespace kvmcore::snapshot {
namespace {

constexpr uint64_t kBatchSize = 256_KiB;  // Faults wait while the pager takes one.
constexpr uint64_t kMaxBatchSize = kBatchSize + kWindowSize;
constexpr uint64_t kReadAhead = 16_MiB;

constexpr uint32_t kComplete = 1;  // In the label's `detail`: nothing more is to be recorded.

// Followed by the extents, and then by their pages.
struct BatchHeader {
  uint32_t extents;
  uint32_t size;
  uint64_t checksum;
};

uint64_t ChecksumOf(std::span<const Extent> extents, std::span<const std::byte> pages) {
  return Checksum(pages, Checksum(std::as_bytes(extents)));
}

std::filesystem::path WorkingSetPath(const std::filesystem::path& memory) {
  return memory.native() + ".working-set";
}

std::filesystem::path PathOf(const MemoryImage& image) {
  return WorkingSetPath(image.files()[0].path());
}

absl::StatusOr<InputFile> OpenRecording(const MemoryImage& image) {
  ASSIGN_OR_RETURN(InputFile file, InputFile::Open("working set", PathOf(image)));
  Label label;
  RETURN_IF_ERROR(file.Read(0, WritableBytesOf(label)));
  RETURN_IF_ERROR(CheckLabel(label, kWorkingSetMagic, file.name()));
  if (label.id != image.id()) return NotFound("{} is another snapshot's", file.name());
  return file;
}

// Opens and locks the image's working set, or a new one. Empty if it is not ours to add to.
Fd OpenToAdd(const MemoryImage& image) {
  const std::filesystem::path path = PathOf(image);
  const std::optional<Label> label = ReadLabel(path, kWorkingSetMagic);
  const bool is_of_image = label && label->version == kMemoryVersion && label->id == image.id();
  if (is_of_image && label->detail == kComplete) return {};
  if (label && !is_of_image) unlink(path.c_str());

  Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!file || flock(file.get(), LOCK_EX | LOCK_NB) != 0) return {};
  if (is_of_image) return file;
  const Label fresh = {.magic = kWorkingSetMagic, .id = image.id()};
  const bool is_empty = lseek(file.get(), 0, SEEK_END) == 0;
  if (!is_empty || !WriteAll(file.get(), "the working set", 0, BytesOf(fresh)).ok()) return {};
  return file;
}

enum class Batch : uint8_t {
  kGood,
  kCutShort,  // It is being written, or its writer was killed.
  kDamaged,
};

// Moves `offset` past the batch.
Batch ReadBatch(const InputFile& file, uint64_t& offset, std::vector<Extent>& extents,
                std::vector<std::byte>& pages) {
  const auto take = [&](std::span<std::byte> bytes) {
    const bool was_there = file.Read(offset, bytes).ok();
    offset += bytes.size();
    return was_there;
  };
  BatchHeader header{};
  if (!take(WritableBytesOf(header))) return Batch::kCutShort;
  if (header.size > kMaxBatchSize || header.extents > header.size / kFrameSize) {
    return Batch::kDamaged;
  }
  extents.resize(header.extents);
  pages.resize(header.size);
  if (!take(std::as_writable_bytes(std::span(extents))) || !take(pages)) return Batch::kCutShort;
  return ChecksumOf(extents, pages) == header.checksum ? Batch::kGood : Batch::kDamaged;
}

// Whether `extents` are whole pages of the memory, and the batch has the bytes for them all.
bool AreSound(std::span<const Extent> extents, uint64_t bytes_left, uint64_t memory_size) {
  for (const Extent& extent : extents) {
    const bool is_whole_pages = IsAligned(extent.offset | extent.size, HostPageSize());
    const bool is_inside = extent.size <= memory_size && extent.offset <= memory_size - extent.size;
    if (!is_whole_pages || !is_inside || extent.size > bytes_left) return false;
    bytes_left -= extent.size;
  }
  return true;
}

// Has the kernel read a little more of `file` ahead of `offset`. Asking for it all at once would
// hold up the first batch. `advised` is how far it has been asked.
void AdviseAhead(const InputFile& file, uint64_t offset, uint64_t& advised) {
  const uint64_t goal = std::min(offset + kReadAhead, advised + 2_MiB);
  for (; advised < goal; advised += 1_MiB) {
    posix_fadvise(file.fd(), static_cast<off_t>(advised), 1_MiB, POSIX_FADV_WILLNEED);
  }
}

// Returns the end of the last batch, if the pager took them all.
std::optional<uint64_t> Replay(const std::stop_token& stop, const InputFile& file,
                               const std::filesystem::path& path, PagerAccess& pager) {
  std::vector<Extent> extents;
  std::vector<std::byte> pages;
  uint64_t advised = 0;
  for (uint64_t offset = sizeof(Label); !stop.stop_requested();) {
    AdviseAhead(file, offset, advised);
    const uint64_t start = offset;
    const Batch batch = ReadBatch(file, offset, extents, pages);
    if (batch == Batch::kCutShort) return start;
    if (batch == Batch::kDamaged || !AreSound(extents, pages.size(), pager.host().size())) {
      unlink(path.c_str());  // The next restore records it afresh.
      break;
    }
    if (!pager.Offer(extents, pages)) break;
  }
  return std::nullopt;
}

}  // namespace

void RemoveWorkingSet(const std::filesystem::path& memory) {
  const std::filesystem::path path = WorkingSetPath(memory);
  if (ReadLabel(path, kWorkingSetMagic)) unlink(path.c_str());
}

absl::StatusOr<std::jthread> StartReplay(const MemoryImage& image, PagerAccess& pager,
                                         const std::stop_token& stop,
                                         std::function<void(uint64_t end)> on_done) {
  absl::StatusOr<InputFile> recording = OpenRecording(image);
  if (!recording.ok() || recording->size() == sizeof(Label)) return std::jthread();
  const auto file = std::make_shared<InputFile>(*std::move(recording));
  return StartThread("working-set",
                     [stop, &pager, file, path = PathOf(image), on_done = std::move(on_done)] {
                       const std::optional<uint64_t> end = Replay(stop, *file, path, pager);
                       if (end && on_done) on_done(*end);
                     });
}

Recorder::Recorder(std::shared_ptr<MemoryImage> image, std::chrono::milliseconds time)
    : image_(std::move(image)), time_(time) {
  const bool can_keep_time = closing_.status().ok() && running_changed_.status().ok();
  if (time.count() > 0 && can_keep_time) file_ = OpenToAdd(*image_);
  // With nothing to replay first, recording begins at once.
  if (file_ && lseek(file_.get(), 0, SEEK_END) == sizeof(Label)) end_ = sizeof(Label);
}

void Recorder::AppendAt(uint64_t end) {
  const MutexLock lock(mutex_);
  if (file_ && ftruncate(file_.get(), static_cast<off_t>(end)) == 0) end_ = end;
}

absl::Status Recorder::Read(uint64_t offset, std::span<std::byte> pages) {
  RETURN_IF_ERROR(image_->Read(offset, pages));
  const MutexLock lock(mutex_);
  if (end_ && *end_ < kMaxBytes && pages.size() <= kWindowSize) {
    extents_.push_back({offset, pages.size()});
    pages_.insert(pages_.end(), pages.begin(), pages.end());
    if (pages_.size() >= kBatchSize) Flush();
  }
  return absl::OkStatus();
}

// It is not synced, since its checksums tell what a crash has left of it.
void Recorder::Flush() {
  const BatchHeader header = {.extents = static_cast<uint32_t>(extents_.size()),
                              .size = static_cast<uint32_t>(pages_.size()),
                              .checksum = ChecksumOf(extents_, pages_)};
  for (const auto part :
       {BytesOf(header), std::as_bytes(std::span(extents_)), std::as_bytes(std::span(pages_))}) {
    if (end_ && WriteAll(file_.get(), "the working set", *end_, part).ok()) {
      *end_ += part.size();
    } else {
      end_.reset();
    }
  }
  extents_.clear();
  pages_.clear();
}

void Recorder::SetRunning(bool running) {
  running_ = running;
  const MutexLock lock(mutex_);
  if (!file_) return;
  running_changed_.Signal();
  if (clock_.joinable() || !running) return;
  const auto finish_in_time = [this] {
    const bool time_is_up = AwaitRunningTime();
    Finish(time_is_up);
  };
  clock_ = StartThread("working-set", finish_in_time).value_or(std::jthread());
}

bool Recorder::AwaitRunningTime() {
  using std::chrono::steady_clock;
  PollSet poller;
  bool is_closing = false;
  std::chrono::milliseconds left = time_;
  while (!is_closing && left.count() > 0) {
    const bool counts = running_;
    const steady_clock::time_point start = steady_clock::now();
    poller.Add(closing_.fd(), POLLIN, [&](int) { is_closing = true; });
    poller.Add(running_changed_.fd(), POLLIN, [this](int) { running_changed_.Clear(); });
    if (counts) poller.WakeWithin(left);
    poller.Wait();
    if (counts) left -= std::chrono::ceil<std::chrono::milliseconds>(steady_clock::now() - start);
  }
  return left.count() <= 0;
}

void Recorder::Finish(bool time_is_up) {
  const MutexLock lock(mutex_);
  if (!pages_.empty()) Flush();
  if (time_is_up && end_.value_or(0) > sizeof(Label)) {
    const Label label = {.magic = kWorkingSetMagic, .detail = kComplete, .id = image_->id()};
    WriteAll(file_.get(), "the working set", 0, BytesOf(label)).IgnoreError();
  }
  end_.reset();
  file_ = Fd();
  pages_.shrink_to_fit();
}

}  // namespace kvmcore::snapshot
