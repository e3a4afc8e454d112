#include "snapshot/working_set_file.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "base/bits.h"
#include "base/file.h"
#include "snapshot/state_file.h"

namespace kvmcore::snapshot {
namespace {

constexpr uint64_t kMaxListSize = 4_MiB;
constexpr size_t kMaxListedRuns = kMaxListSize / sizeof(ListedRun);

// Followed by the runs. In version 1, by as many `Extent`s and then by copies of their pages.
struct BatchHeader {
  uint32_t count;
  uint32_t copied_bytes;
  uint64_t checksum;
};

bool IsWholeFramesOf(Extent extent, uint64_t memory_size) {
  const bool is_inside = extent.size <= memory_size && extent.offset <= memory_size - extent.size;
  return is_inside && extent.size != 0 && IsAligned(extent.offset | extent.size, kFrameSize);
}

bool AreSound(std::span<const ListedRun> runs, uint64_t memory_size) {
  return std::ranges::all_of(runs, [memory_size](const ListedRun& run) {
    const Extent extent = run.extent();
    const bool is_in_one_window = extent.offset % kWindowSize + extent.size <= kWindowSize;
    return is_in_one_window && IsWholeFramesOf(extent, memory_size);
  });
}

class BatchReader {
 public:
  BatchReader(const InputFile& file, uint64_t memory_size)
      : file_(file), memory_size_(memory_size) {}

  uint64_t offset() const { return offset_; }

  // These add the next batch to `runs`. False if it is damaged, cut short or not there.
  bool Read(std::vector<ListedRun>& runs) {
    BatchHeader header{};
    std::vector<ListedRun> batch;
    if (!ReadItems(header, batch, kMaxListedRuns - runs.size())) return false;
    if (Checksum(std::as_bytes(std::span(batch))) != header.checksum) return false;
    if (!AreSound(batch, memory_size_)) return false;
    runs.insert(runs.end(), batch.begin(), batch.end());
    offset_ += sizeof(header) + batch.size() * sizeof(ListedRun);
    return true;
  }

  // Its checksum covers the copies too, which are not worth reading for that.
  bool ReadVersion1(std::vector<ListedRun>& runs) {
    BatchHeader header{};
    std::vector<Extent> batch;
    if (!ReadItems(header, batch, kMaxListedRuns - runs.size())) return false;
    for (Extent extent : batch) {
      if (!IsWholeFramesOf(extent, memory_size_)) return false;
      extent.size = std::min(extent.size, kWindowSize - extent.offset % kWindowSize);
      runs.push_back(ListedRun::Of(extent));
    }
    offset_ += sizeof(header) + batch.size() * sizeof(Extent) + header.copied_bytes;
    return true;
  }

 private:
  template <typename Item>
  bool ReadItems(BatchHeader& header, std::vector<Item>& items, size_t most) const {
    if (!file_.Read(offset_, WritableBytesOf(header)).ok()) return false;
    if (header.count == 0 || header.count > most) return false;
    items.resize(header.count);
    return file_.Read(offset_ + sizeof(header), std::as_writable_bytes(std::span(items))).ok();
  }

  const InputFile& file_;
  const uint64_t memory_size_;
  uint64_t offset_ = sizeof(Label);
};

}  // namespace

ListedRun ListedRun::Of(Extent extent) {
  return {.first_frame = static_cast<uint32_t>(extent.offset / kFrameSize),
          .frames = static_cast<uint16_t>(extent.size / kFrameSize)};
}

bool WorkingSetList::IsSound(uint64_t memory_size) const {
  return runs.size() <= kMaxListedRuns && AreSound(runs, memory_size);
}

std::filesystem::path WorkingSetPath(const std::filesystem::path& memory) {
  return memory.native() + ".working-set";
}

void RemoveWorkingSet(const std::filesystem::path& memory) {
  const std::filesystem::path path = WorkingSetPath(memory);
  if (ReadLabel(path, kWorkingSetMagic)) unlink(path.c_str());
}

void OfferWorkingSet(const std::filesystem::path& memory, const Id& id, uint64_t memory_size,
                     const WorkingSetList& list) {
  const std::filesystem::path path = WorkingSetPath(memory);
  if (WorkingSetFile(path, id, memory_size).list().runs.size() >= list.runs.size()) return;
  RemoveWorkingSet(memory);
  WorkingSetFile file(path, id, memory_size);
  if (file.ClaimToAdd() != WorkingSetFile::Claim::kOurs || !file.list().runs.empty()) return;
  file.Append(list.runs);
  file.SetRecordings(list.recordings);
}

WorkingSetFile::WorkingSetFile(std::filesystem::path path, const Id& id, uint64_t memory_size)
    : path_(std::move(path)), id_(id), memory_size_(memory_size) {
  const absl::StatusOr<InputFile> file = InputFile::Open("working set", path_);
  Label label;
  if (!file.ok() || !file->Read(0, WritableBytesOf(label)).ok()) return;
  if (!CheckLabel(label, kWorkingSetMagic, file->name()).ok() || label.id != id_) return;

  BatchReader reader(*file, memory_size_);
  if (label.version == 1) {
    while (reader.ReadVersion1(list_.runs)) {
    }
    const bool is_complete = label.detail == 1;
    list_.recordings = is_complete ? kRecordingsToSettle : 0;
    return;
  }
  while (reader.Read(list_.runs)) {
  }
  end_ = reader.offset();
  const bool has_lost_some = end_ != file->size();
  list_.recordings = has_lost_some ? 0 : label.detail;
}

WorkingSetFile::Claim WorkingSetFile::ClaimToAdd() {
  Fd file(open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!file) return Claim::kNotWritable;
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return Claim::kBusy;
  const bool is_empty = lseek(file.get(), 0, SEEK_END) == 0;
  if (!is_empty && !ReadLabel(path_, kWorkingSetMagic)) return Claim::kNotWritable;  // Not ours.

  // Someone may have added to it since it was read.
  WorkingSetFile now(path_, id_, memory_size_);
  list_ = std::move(now.list_);
  end_ = now.end_;
  const bool is_all_sound = std::cmp_equal(lseek(file.get(), 0, SEEK_END), end_);
  if (!is_all_sound && ftruncate(file.get(), static_cast<off_t>(end_)) != 0) {
    return Claim::kNotWritable;
  }
  file_ = std::move(file);
  if (end_ == 0) {  // It was new, another snapshot's, or of version 1.
    end_ = sizeof(Label);
    SetRecordings(list_.recordings);
    Append(list_.runs);
  }
  return Claim::kOurs;
}

// It is not synced, since its checksums tell what a crash has left of it.
void WorkingSetFile::Append(std::span<const ListedRun> runs) {
  const std::span<const std::byte> bytes = std::as_bytes(runs);
  if (runs.empty() || end_ + bytes.size() > kMaxListSize) return;
  const BatchHeader header = {
      .count = static_cast<uint32_t>(runs.size()), .copied_bytes = 0, .checksum = Checksum(bytes)};
  std::vector<std::byte> batch(BytesOf(header).begin(), BytesOf(header).end());
  batch.insert(batch.end(), bytes.begin(), bytes.end());
  if (WriteAll(file_.get(), "the working set", end_, batch).ok()) end_ += batch.size();
}

void WorkingSetFile::SetRecordings(uint32_t count) {
  const Label label = {.magic = kWorkingSetMagic, .detail = count, .id = id_};
  WriteAll(file_.get(), "the working set", 0, BytesOf(label)).IgnoreError();
}

}  // namespace kvmcore::snapshot
