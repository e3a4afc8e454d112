#include "snapshot/working_set.h"

#include <algorithm>

#include "base/bits.h"

namespace kvmcore::snapshot {

WorkingSet::WorkingSet(const MemoryImage& image, const std::filesystem::path& spare_place) {
  if (image.is_of_a_fork()) return;  // It has no list, and can record none.
  files_.reserve(2);
  files_.emplace_back(WorkingSetPath(image.files()[0].path()), image.id(), image.size());
  if (!spare_place.empty()) files_.emplace_back(spare_place, image.id(), image.size());
}

std::vector<ListedRun> WorkingSet::SureRuns() const {
  const MutexLock lock(mutex_);
  std::vector<ListedRun> runs;
  uint64_t bytes = 0;
  for (const WorkingSetFile& file : files_) {
    for (const ListedRun& run : file.list().runs) {
      if (run.is_tentative) continue;
      bytes += run.extent().size;
      // A page may be listed once as read, and again as written.
      if (bytes > 2 * kMaxBytes) return runs;
      runs.push_back(run);
    }
  }
  return runs;
}

uint32_t WorkingSet::recordings() const {
  uint32_t most = 0;
  for (const WorkingSetFile& file : files_) most = std::max(most, file.list().recordings);
  return most;
}

WorkingSetList WorkingSet::SureList() const {
  std::vector<ListedRun> runs = SureRuns();
  const MutexLock lock(mutex_);
  return {.runs = std::move(runs), .recordings = recordings()};
}

bool WorkingSet::is_settled() const {
  const MutexLock lock(mutex_);
  return recordings() >= kRecordingsToSettle;
}

bool WorkingSet::BeginRecording() {
  const MutexLock lock(mutex_);
  for (WorkingSetFile& file : files_) {
    const WorkingSetFile::Claim claim = file.ClaimToAdd();
    if (claim == WorkingSetFile::Claim::kOurs) recording_ = &file;
    if (claim != WorkingSetFile::Claim::kNotWritable) break;
  }
  return recording_ != nullptr;
}

void WorkingSet::CountRecording() {
  const MutexLock lock(mutex_);
  if (recording_ != nullptr && recordings() < kRecordingsToSettle) {
    recording_->SetRecordings(recordings() + 1);
  }
}

void WorkingSet::Index(const ListedRun& run) {
  const FrameMask frames = FramesOf(run.extent());
  Listed& listed = listed_[AlignDown(run.extent().offset, kWindowSize)];
  if (run.is_tentative) {
    listed.tentative |= frames;
    return;
  }
  sure_bytes_ += (frames & ~listed.sure).count() * kFrameSize;
  listed.sure |= frames;
  if (run.is_written) listed.written |= frames;
}

void WorkingSet::IndexTheLists() {
  for (const WorkingSetFile& file : files_) {
    for (const ListedRun& run : file.list().runs) Index(run);
  }
}

void WorkingSet::Add(uint64_t window_offset, const FrameMask& frames, ListedRun kind) {
  for (const Extent& extent : RunsOf(window_offset, frames)) {
    ListedRun run = ListedRun::Of(extent);
    run.is_written = kind.is_written;
    run.is_tentative = kind.is_tentative;
    Index(run);
    unwritten_.push_back(run);
  }
}

void WorkingSet::Note(Extent needed) {
  for (uint64_t at = needed.offset; at < needed.end();) {
    const uint64_t window_offset = AlignDown(at, kWindowSize);
    const uint64_t end = std::min(needed.end(), window_offset + kWindowSize);
    Note(window_offset, FramesOf({at, end - at}), {});
    at = end;
  }
}

void WorkingSet::Note(uint64_t window_offset, const FrameMask& needed, const FrameMask& written) {
  const MutexLock lock(mutex_);
  if (recording_ == nullptr || needed.none()) return;
  if (listed_.empty()) IndexTheLists();  // Not before, since most restores miss nothing.
  if (sure_bytes_ >= kMaxBytes) return;

  Listed& listed = listed_[window_offset];
  if (recordings() < kRecordingsToSettle) {
    Add(window_offset, written & ~listed.written, {.is_written = 1});
    Add(window_offset, needed & ~listed.sure, {});
    return;
  }
  const FrameMask missed = needed & ~listed.sure & ~listed.missed_here;
  const FrameMask missed_before = missed & listed.tentative;
  listed.missed_here |= missed;
  Add(window_offset, missed_before, {});
  Add(window_offset, missed & ~missed_before, {.is_tentative = 1});
}

void WorkingSet::Flush() {
  const MutexLock lock(mutex_);
  if (recording_ != nullptr) recording_->Append(unwritten_);
  unwritten_.clear();
}

void WorkingSet::EndRecording(bool ran_whole_time) {
  Flush();
  const MutexLock lock(mutex_);
  if (recording_ == nullptr) return;
  const bool settles_it = ran_whole_time && recordings() < kRecordingsToSettle;
  if (settles_it) recording_->SetRecordings(kRecordingsToSettle);
  std::exchange(recording_, nullptr)->Release();
  listed_.clear();
}

}  // namespace kvmcore::snapshot
