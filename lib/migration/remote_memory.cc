#include "migration/remote_memory.h"

namespace kvmcore::migration {
namespace {

// Whoever reads the channel will find that it is lost, and we then ask again.
void Ask(Channel& channel, const FrameSet& asked) {
  channel.Send(Kind::kFetch, BytesOf(asked)).IgnoreError();
}

}  // namespace

void FetchedPages::CopyTo(const FrameMask& wanted, uint64_t offset,
                          std::span<std::byte> pages) const {
  const std::byte* next = data.data();
  for (size_t frame = 0; frame < wanted.size(); ++frame) {
    if (wanted[frame]) {
      std::byte* place = &pages[header.offset + frame * kFrameSize - offset];
      if (header.data[frame]) std::memcpy(place, next, kFrameSize);
      if (header.zeros[frame]) std::memset(place, 0, kFrameSize);
    }
    if (header.data[frame]) next += kFrameSize;
  }
}

absl::StatusOr<FetchedPages> RemoteMemory::Fetch(const FrameSet& asked) {
  Wait wait = {.asked = asked};
  std::shared_ptr<Channel> channel;
  {
    const MutexLock lock(mutex_);
    waits_.push_back(&wait);
    channel = channel_;
  }
  if (channel) Ask(*channel, asked);
  channel.reset();

  const MutexLock lock(mutex_);
  while (!wait.answer && error_.ok()) wait.ended.Wait(mutex_);
  waits_.remove(&wait);
  if (!wait.answer) return error_;
  return *std::move(wait.answer);
}

void RemoteMemory::Use(const std::shared_ptr<Channel>& channel) {
  std::vector<FrameSet> unanswered;
  {
    const MutexLock lock(mutex_);
    channel_ = channel;
    for (const Wait* wait : waits_) {
      if (!wait->answer) unanswered.push_back(wait->asked);
    }
  }
  if (!channel) return;
  for (const FrameSet& asked : unanswered) Ask(*channel, asked);
}

void RemoteMemory::Deliver(FetchedPages answer) {
  const MutexLock lock(mutex_);
  for (Wait* wait : waits_) {
    if (wait->answer || wait->asked != answer.header.all()) continue;
    wait->answer = std::move(answer);
    wait->ended.NotifyOne();
    return;
  }
}

void RemoteMemory::Fail(const absl::Status& why) {
  const MutexLock lock(mutex_);
  error_.Update(why);
  for (Wait* wait : waits_) wait->ended.NotifyOne();
}

}  // namespace kvmcore::migration
