#include "migration/target_link.h"

#include "base/thread.h"

namespace kvmcore::migration {
namespace {

constexpr std::chrono::milliseconds kBetweenTries(5);
constexpr std::chrono::milliseconds kLongestOutage = std::chrono::years(1);  // Or time overflows.

}  // namespace

absl::Status TargetLink::Start(std::shared_ptr<Channel> channel) {
  Use(channel);
  ASSIGN_OR_RETURN(listener_,
                   StartThread("migration", [this, first = std::move(channel)]() mutable {
                     Converse(std::move(first));
                   }));
  return absl::OkStatus();
}

void TargetLink::Use(const std::shared_ptr<Channel>& channel) {
  {
    const MutexLock lock(mutex_);
    channel_ = channel;
  }
  if (destination_.missing) destination_.missing->remote().Use(channel);
}

absl::Status TargetLink::AwaitHandOver() {
  std::shared_ptr<Channel> channel;
  {
    const MutexLock lock(mutex_);
    RETURN_IF_ERROR(error_);
    is_ready_ = true;
    is_whole_ = !destination_.missing || destination_.missing->bytes() == 0;
    channel = channel_;
  }
  if (channel) channel->Send(Kind::kReady).IgnoreError();  // The listener will notice.
  channel.reset();

  const MutexLock lock(mutex_);
  while (!is_handed_over_) {
    RETURN_IF_ERROR(error_);
    changed_.Wait(mutex_);
  }
  if (is_whole_) return absl::OkStatus();
  ASSIGN_OR_RETURN(loader_, StartThread("post-copy", [this] { LoadWhatIsMissing(); }));
  return absl::OkStatus();
}

void TargetLink::LoadWhatIsMissing() {
  const absl::Status loaded = destination_.missing->LoadAll(
      {.load = destination_.load,
       .began_blank = std::bind_front(&Destination::BeganBlank, &destination_)});
  if (!loaded.ok()) {
    GiveUp(loaded);
    return;
  }
  destination_.limit_read_ahead(UINT64_MAX);
  {
    const MutexLock lock(mutex_);
    is_whole_ = true;
  }
  Report();
}

void TargetLink::NoteRunning() {
  {
    const MutexLock lock(mutex_);
    is_running_ = true;
  }
  Report();
}

bool TargetLink::is_whole() const {
  const MutexLock lock(mutex_);
  return is_whole_;
}

void TargetLink::Report() {
  std::shared_ptr<Channel> channel;
  bool is_done = false;
  {
    const MutexLock lock(mutex_);
    if (!is_running_ || !error_.ok()) return;
    channel = channel_;
    is_done = is_whole_;
    board_.Change([&](MigrationStatus& status) {
      status.stage = channel ? MigrationStage::kPostCopy : MigrationStage::kInterrupted;
      if (!is_done) return;
      status.stage = MigrationStage::kDone;
      status.left_bytes = 0;
    });
  }
  if (!channel) return;
  channel->Send(Kind::kRunning).IgnoreError();
  if (is_done) channel->Send(Kind::kDone).IgnoreError();
}

void TargetLink::Converse(std::shared_ptr<Channel> channel) {
  absl::Status status = Listen(*channel);
  while (absl::IsUnavailable(status)) {
    channel.reset();
    Use(nullptr);
    absl::StatusOr<std::shared_ptr<Channel>> next = Reconnect(status);
    if (!next.ok()) {
      status = next.status();
      break;
    }
    channel = *std::move(next);
    Use(channel);
    Report();
    status = Listen(*channel);
  }
  // A goodbye that comes too soon is a failure too.
  GiveUp(status.ok() ? DataLoss("the source has left before the end") : status);
  Use(nullptr);
  options_.reconnect = nullptr;  // Whoever listens for us can stop.
}

absl::Status TargetLink::Listen(Channel& channel) {
  while (true) {
    ASSIGN_OR_RETURN(const Message message, channel.Receive());
    if (message.kind == Kind::kPages && destination_.missing) {
      RETURN_IF_ERROR(TakeAnswer(channel, message));
    } else if (message.kind == Kind::kGo && message.size == 0) {
      RETURN_IF_ERROR(NoteHandOver());
    } else {
      return message.kind == Kind::kBye ? absl::OkStatus() : channel.Unexpected(message);
    }
  }
}

absl::Status TargetLink::TakeAnswer(Channel& channel, const Message& message) {
  FetchedPages answer;
  ASSIGN_OR_RETURN(answer.header, PageReceiver::ReadHeader(channel, message));
  answer.data.resize(answer.header.data.count() * kFrameSize);
  RETURN_IF_ERROR(receiver_.ReadData(channel, message, answer.header, BufferOf(answer.data)));
  destination_.missing->remote().Deliver(std::move(answer));

  const uint64_t left = destination_.missing->bytes();
  board_.Change([&](MigrationStatus& status) {
    status.moved_bytes += message.size;
    status.left_bytes = left;
  });
  return absl::OkStatus();
}

absl::Status TargetLink::NoteHandOver() {
  const MutexLock lock(mutex_);
  RETURN_IF_ERROR(error_);
  if (!is_ready_) return DataLoss("the source has handed over a guest that was not ready");
  is_handed_over_ = true;
  board_.Change([](MigrationStatus& status) { status.is_handed_over = true; });
  changed_.NotifyAll();
  return absl::OkStatus();
}

// A source rejoins only once it has handed over, so that stands for a `kGo` that was lost.
absl::StatusOr<std::shared_ptr<Channel>> TargetLink::Reconnect(const absl::Status& loss) {
  bool is_needed = false;
  {
    const MutexLock lock(mutex_);
    if (!is_ready_ || !options_.reconnect) return loss;
    is_needed = !is_handed_over_ || !is_whole_;
  }
  Report();
  if (is_needed) options_.on_warning(WithCure(loss, "waiting for it to connect again"));

  const Clock::time_point deadline =
      Clock::now() + std::min(options_.reconnect_time, kLongestOutage);
  while (Clock::now() < deadline && !closing_.stop_requested()) {
    absl::StatusOr<std::shared_ptr<Channel>> channel = options_.reconnect();
    if (!channel.ok()) {
      SleepUnlessStopped(kBetweenTries, closing_.get_token());
      continue;
    }
    const absl::Status rejoins = CheckRejoins(**channel);
    if (rejoins.ok()) {
      RETURN_IF_ERROR(NoteHandOver());
      return channel;
    }
    if (!absl::IsUnavailable(rejoins)) (*channel)->SendFailure(rejoins);
  }
  return WithCure(loss, "it has not connected again in time");
}

absl::Status TargetLink::CheckRejoins(Channel& channel) const {
  ASSIGN_OR_RETURN(const Message message, channel.Receive(channel.Soon()));
  if (message.kind != Kind::kGreeting) return channel.Unexpected(message);
  ASSIGN_OR_RETURN(const Greeting greeting, channel.ReadBodyAs<Greeting>(message));
  if (greeting.is_rejoining != 0 && greeting.migration == options_.migration) {
    return absl::OkStatus();
  }
  return FailedPrecondition("it is receiving another guest");
}

bool TargetLink::Fail(const absl::Status& why) {
  const MutexLock lock(mutex_);
  const bool has_all_it_needs = is_handed_over_ && is_whole_;
  if (has_all_it_needs || !error_.ok()) return false;
  error_ = why;
  board_.Enter(MigrationStage::kFailed);
  changed_.NotifyAll();
  return true;
}

// The guest is stopped before any wait for a page ends.
void TargetLink::GiveUp(const absl::Status& why) {
  if (!Fail(why)) return;
  if (board_.status().is_handed_over) {
    options_.on_failure(WithContext("some of the guest's memory will never come", why));
  }
  Abandon(why);
}

void TargetLink::Abandon(const absl::Status& why) {
  Fail(why);
  closing_.request_stop();
  if (destination_.missing) destination_.missing->remote().Fail(why);

  std::shared_ptr<Channel> channel;
  {
    const MutexLock lock(mutex_);
    const bool is_done = is_running_ && error_.ok();
    if (!is_done) channel = channel_;
  }
  if (channel) channel->SendFailure(why);
}

}  // namespace kvmcore::migration
