#include "snapshot/working_set.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>

#include <climits>

#include "base/bits.h"
#include "base/thread.h"

namespace kvmcore::snapshot {
namespace {

constexpr uint64_t kBatchSize = 256_KiB;  // Faults wait while the pager takes one.
constexpr uint64_t kMaxBatchSize = kBatchSize + kWindowSize;
constexpr uint64_t kReadAhead = 16_MiB;

// Followed by the extents, and then by their pages.
struct BatchHeader {
  uint32_t extents;
  uint32_t size;
  uint64_t checksum;
};

uint64_t ChecksumOf(std::span<const Extent> extents, std::span<const std::byte> pages) {
  return Checksum(pages, Checksum(std::as_bytes(extents)));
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

// Moves `offset` past the batch. False if it is damaged.
bool ReadBatch(const InputFile& file, uint64_t& offset, std::vector<Extent>& extents,
               std::vector<std::byte>& pages) {
  const auto take = [&](std::span<std::byte> bytes) {
    return file.Read(std::exchange(offset, offset + bytes.size()), bytes).ok();
  };
  BatchHeader header{};
  if (!take(WritableBytesOf(header)) || header.size > kMaxBatchSize ||
      header.extents > header.size / kFrameSize)
    return false;
  extents.resize(header.extents);
  pages.resize(header.size);
  return take(std::as_writable_bytes(std::span(extents))) && take(pages) &&
         ChecksumOf(extents, pages) == header.checksum;
}

bool Fit(std::span<const Extent> extents, uint64_t bytes, uint64_t memory_size) {
  for (const Extent& extent : extents) {
    if (!IsAligned(extent.offset | extent.size, HostPageSize()) ||
        extent.size > std::min(bytes, memory_size) || extent.offset > memory_size - extent.size) {
      return false;
    }
    bytes -= extent.size;
  }
  return true;
}

void Replay(const std::stop_token& stop, const InputFile& file, const std::filesystem::path& path,
            PagerAccess& pager) {
  std::vector<Extent> extents;
  std::vector<std::byte> pages;
  uint64_t advised = 0;
  for (uint64_t offset = sizeof(Label); offset < file.size() && !stop.stop_requested();) {
    // A step at a time, so that the first batch does not wait for it all to be asked for.
    for (int step = 0; step < 2 && advised < offset + kReadAhead; ++step, advised += 1_MiB) {
      posix_fadvise(file.fd(), static_cast<off_t>(advised), 1_MiB, POSIX_FADV_WILLNEED);
    }
    if (!ReadBatch(file, offset, extents, pages) ||
        !Fit(extents, pages.size(), pager.host().size())) {
      unlink(path.c_str());  // The next restore records it afresh.
      return;
    }
    if (!pager.Offer(extents, pages)) return;
  }
}

}  // namespace

absl::StatusOr<std::jthread> StartReplay(const MemoryImage& image, PagerAccess& pager,
                                         const std::stop_token& stop) {
  absl::StatusOr<InputFile> recording = OpenRecording(image);
  if (!recording.ok()) return std::jthread();
  return StartThread("working-set", [stop, &pager, path = PathOf(image),
                                     file = std::make_shared<InputFile>(*std::move(recording))] {
    Replay(stop, *file, path, pager);
  });
}

Recorder::Recorder(std::shared_ptr<MemoryImage> image, std::chrono::milliseconds time)
    : image_(std::move(image)), time_(time) {
  if (time.count() > 0 && closing_.status().ok() && !OpenRecording(*image_).ok()) {
    file_ = PartialFile::Create(PathOf(*image_)).value_or(nullptr);
  }
}

absl::Status Recorder::Read(uint64_t offset, std::span<std::byte> pages) {
  RETURN_IF_ERROR(image_->Read(offset, pages));
  const MutexLock lock(mutex_);
  if (file_ && file_size_ < kMaxBytes && pages.size() <= kWindowSize) {
    extents_.push_back({offset, pages.size()});
    pages_.insert(pages_.end(), pages.begin(), pages.end());
    if (pages_.size() >= kBatchSize) Flush();
  }
  return absl::OkStatus();
}

void Recorder::Flush() {
  const BatchHeader header = {static_cast<uint32_t>(extents_.size()),
                              static_cast<uint32_t>(pages_.size()), ChecksumOf(extents_, pages_)};
  for (const auto part :
       {BytesOf(header), std::as_bytes(std::span(extents_)), std::as_bytes(std::span(pages_))}) {
    if (file_ && !file_->Write(std::exchange(file_size_, file_size_ + part.size()), part).ok())
      file_.reset();
  }
  extents_.clear();
  pages_.clear();
}

void Recorder::StartClock() {
  const MutexLock lock(mutex_);
  if (!file_ || clock_.joinable()) return;
  clock_ = StartThread("working-set", [this] {
             pollfd closing = {closing_.fd(), POLLIN, 0};
             poll(&closing, 1, static_cast<int>(std::min<int64_t>(time_.count(), INT_MAX)));
             Publish();
           }).value_or(std::jthread());
}

// It is not synced, since its checksums tell what a crash has left of it.
void Recorder::Publish() {
  const MutexLock lock(mutex_);
  if (!pages_.empty()) Flush();
  if (file_size_ == sizeof(Label)) file_.reset();
  const Label label = {.magic = kWorkingSetMagic, .id = image_->id()};
  if (file_ && file_->Write(0, BytesOf(label)).ok() && file_->MoveTo(PathOf(*image_)).ok())
    file_->Keep();
  file_.reset();
  pages_.shrink_to_fit();
}

}  // namespace kvmcore::snapshot
