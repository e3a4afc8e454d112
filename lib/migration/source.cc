#include "migration/source.h"

#include <sys/mman.h>

#include "snapshot/copy.h"

namespace kvmcore::migration {
namespace {

constexpr size_t kSetsInAList = 4096;

std::vector<FrameSet> FrameSetsOf(std::span<const Extent> extents) {
  std::vector<FrameSet> sets;
  for (const Extent& extent : extents) {
    ForEachPartInAWindow(extent, [&](Extent part) {
      const uint64_t window = AlignDown(part.offset, kWindowSize);
      if (sets.empty() || sets.back().offset != window) sets.push_back({.offset = window});
      sets.back().frames |= FramesOf(part);
    });
  }
  return sets;
}

}  // namespace

absl::Status Source::ImageSink::WriteWindow(Window& window, const FrameMask& zeros) {
  {
    const std::scoped_lock lock(source_.listening_);
    RETURN_IF_ERROR(source_.channel_->CheckForFailure());
  }
  return source_.sender_.Send(image_, window, zeros);
}

absl::StatusOr<std::optional<Id>> Source::Greet(const Id& migration) {
  RETURN_IF_ERROR(channel_->Send(Kind::kGreeting, BytesOf(Greeting{.migration = migration})));
  ASSIGN_OR_RETURN(const Message welcome, channel_->Receive(channel_->Soon()));
  if (welcome.kind != Kind::kWelcome) return channel_->Unexpected(welcome);
  if (welcome.size == 0) return std::nullopt;
  ASSIGN_OR_RETURN(const Id snapshot, channel_->ReadBodyAs<Id>(welcome));
  return snapshot;
}

absl::Status Source::Propose(const std::string& offer) {
  RETURN_IF_ERROR(channel_->Send(Kind::kOffer, std::as_bytes(std::span(offer))));
  return channel_->Expect(Kind::kAccept).status();
}

void Source::AddMemory(LiveImage& memory, std::vector<Extent> extents) {
  memory_image_ = &memory;
  memory_.Add(memory, std::move(extents), sinks_.emplace_back(*this, kMemory));
}

void Source::AddDisk(uint32_t number, LiveImage& disk, std::vector<Extent> extents) {
  disks_.Add(disk, std::move(extents), sinks_.emplace_back(*this, number));
}

absl::Status Source::TakeChanges() {
  RETURN_IF_ERROR(memory_.TakeChanges());
  return disks_.TakeChanges();
}

absl::StatusOr<uint64_t> Source::SendWhatIsLeft() {
  const uint64_t bytes = disks_.bytes_left() + (defers_memory_ ? 0 : memory_.bytes_left());
  board_.Change([&](MigrationStatus& status) { status.left_bytes = bytes; });
  RETURN_IF_ERROR(disks_.CopyWhatIsLeft());
  if (!defers_memory_) RETURN_IF_ERROR(memory_.CopyWhatIsLeft());
  return bytes;
}

absl::Status Source::CopyInRounds(Convergence convergence, Throttle& throttle) {
  board_.Enter(MigrationStage::kCopying);
  while (true) {
    RETURN_IF_ERROR(TakeChanges());
    const Convergence::Step step = convergence.Next(memory_.bytes_left(), disks_.bytes_left());
    defers_memory_ = convergence.defers_memory();
    if (step == Convergence::Step::kHandOver) return absl::OkStatus();
    if (step == Convergence::Step::kGiveUp) {
      return absl::DeadlineExceededError(fmt::format(
          "even slowed to 1%, the guest writes more than can be sent in its pause; allow {}",
          defers_memory_ ? "a longer one" : "a longer one, or post-copy"));
    }

    RETURN_IF_ERROR(throttle.Set(convergence.cpu_percent()));
    board_.Change([&](MigrationStatus& status) {
      ++status.rounds;
      status.cpu_percent = convergence.cpu_percent();
    });
    // A round ends when the target has it, so that nothing is queued ahead of the last.
    const Clock::time_point start = Clock::now();
    ASSIGN_OR_RETURN(const uint64_t bytes, SendWhatIsLeft());
    RETURN_IF_ERROR(channel_->Send(Kind::kEndOfRound));
    RETURN_IF_ERROR(channel_->Expect(Kind::kRoundTaken).status());
    convergence.NoteRound(bytes, Clock::now() - start);
  }
}

absl::Status Source::SendTheRest(const std::string& state) {
  board_.Enter(MigrationStage::kHandingOver);
  RETURN_IF_ERROR(TakeChanges());
  RETURN_IF_ERROR(SendWhatIsLeft().status());
  if (memory_.bytes_left() != 0) RETURN_IF_ERROR(SendListOfMissing());
  RETURN_IF_ERROR(channel_->Send(Kind::kState, std::as_bytes(std::span(state))));

  // Restoring the state touches some memory. A target that only beats must not hold the guest.
  ASSIGN_OR_RETURN(const Message news, ServeUntilNews(channel_->Soon()));
  return news.kind == Kind::kReady ? absl::OkStatus() : channel_->Unexpected(news);
}

absl::Status Source::SendListOfMissing() {
  board_.Change([this](MigrationStatus& status) {
    status.uses_post_copy = true;
    status.left_bytes = memory_.bytes_left();
  });
  const std::vector<FrameSet> sets = FrameSetsOf(memory_.left_of(0));
  for (size_t first = 0; first < sets.size(); first += kSetsInAList) {
    const auto list = std::span(sets).subspan(first, std::min(kSetsInAList, sets.size() - first));
    RETURN_IF_ERROR(channel_->Send(Kind::kMissing, std::as_bytes(list)));
  }
  return absl::OkStatus();
}

// The hand-over is posted first, since we cannot know whether a send that fails has arrived.
absl::Status Source::HandOver(Clock::time_point held_since) {
  board_.Change([](MigrationStatus& status) { status.is_handed_over = true; });
  RETURN_IF_ERROR(channel_->Send(Kind::kGo));
  return ServeUntilDone(held_since);
}

absl::Status Source::Rejoin(const Id& migration, const Image& memory) {
  memory_image_ = &memory;
  board_.Enter(MigrationStage::kHandingOver);
  const Greeting greeting = {.is_rejoining = 1, .migration = migration};
  RETURN_IF_ERROR(channel_->Send(Kind::kGreeting, BytesOf(greeting)));
  return ServeUntilDone(std::nullopt);
}

absl::Status Source::ServeUntilDone(std::optional<Clock::time_point> held_since) {
  while (true) {
    ASSIGN_OR_RETURN(const Message news, ServeUntilNews(Clock::time_point::max()));
    if (news.kind == Kind::kDone) break;
    if (news.kind != Kind::kRunning) return channel_->Unexpected(news);
    board_.Change([&](MigrationStatus& status) {
      if (status.uses_post_copy) status.stage = MigrationStage::kPostCopy;
      if (!held_since) return;
      status.pause = std::chrono::ceil<std::chrono::microseconds>(Clock::now() - *held_since);
    });
    held_since.reset();
  }
  channel_->Send(Kind::kBye).IgnoreError();  // Without it the target only listens for longer.
  return absl::OkStatus();
}

absl::StatusOr<Message> Source::ServeUntilNews(Clock::time_point deadline) {
  while (true) {
    ASSIGN_OR_RETURN(const Message message, channel_->Receive(deadline));
    if (message.kind != Kind::kFetch) return message;
    RETURN_IF_ERROR(ServeFetch(message));
  }
}

absl::Status Source::ServeFetch(const Message& message) {
  ASSIGN_OR_RETURN(const FrameSet asked, channel_->ReadBodyAs<FrameSet>(message));
  RETURN_IF_ERROR(CheckWithin(asked, memory_image_->size()));
  if (!buffer_) {
    ASSIGN_OR_RETURN(buffer_,
                     Mapping::Create(kWindowSize, HostPageSize(), MAP_PRIVATE | MAP_ANONYMOUS));
  }
  Window window = {.offset = asked.offset, .frames = asked.frames, .buffer = buffer_->data()};
  ASSIGN_OR_RETURN(const FrameMask zeros, snapshot::ReadAndFindZeros(*memory_image_, window));
  return sender_.Send(kMemory, window, zeros);
}

absl::Status Source::End(absl::Status result) {
  // A send fails before we read why the target has gone.
  if (absl::IsUnavailable(result)) {
    const absl::Status last_words = channel_->CheckForFailure();
    if (absl::IsAborted(last_words)) result = last_words;
  }
  const bool can_go_on = absl::IsUnavailable(result) && board_.status().is_handed_over;
  if (!result.ok() && !can_go_on) channel_->SendFailure(result);

  board_.Change([&](MigrationStatus& status) {
    status.cpu_percent = 100;
    status.stage = can_go_on ? MigrationStage::kInterrupted : MigrationStage::kFailed;
    if (!result.ok()) return;
    status.stage = MigrationStage::kDone;
    status.left_bytes = 0;
  });
  return result;
}

}  // namespace kvmcore::migration
