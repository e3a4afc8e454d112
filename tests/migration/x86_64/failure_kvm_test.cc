// A connection that is cut, or falls silent, at each message of a migration.
#include "support/busy_guest.h"
#include "support/move.h"
#include "support/wiretap.h"

namespace kvmcore {
namespace {

using migration::Kind;
using Action = Wiretap::Action;
using std::chrono::milliseconds;

// Where a target finds its next connection.
class Doorstep {
 public:
  Fd Knock() {
    SocketPair ends;
    const std::scoped_lock lock(mutex_);
    waiting_ = std::move(ends.other);
    return std::move(ends.one);
  }
  absl::StatusOr<Fd> Next() {
    const std::scoped_lock lock(mutex_);
    if (!waiting_) return absl::DeadlineExceededError("nobody");
    return std::move(waiting_);
  }

 private:
  std::mutex mutex_;
  Fd waiting_;
};

struct TappedMove {
  static constexpr GuestAddress kData{4_MiB};

  TappedMove(MigrateOptions how, Wiretap::Hook hook, ReceiveOptions receiving = {})
      : options(std::move(how)) {
    Must(source->memory().Write(kData, std::as_bytes(std::span(data))));
    Pacer(source->memory()).KeepWriting(1_MiB);
    Must(source->Start());
    Pacer(source->memory()).AwaitARound();

    SocketPair near;
    SocketPair far;
    tap.emplace(std::move(near.other), std::move(far.one), std::move(hook));
    receiving.patience = options.patience;
    receiving.reconnect = [this] { return doorstep.Next(); };
    receiving.cancel = give_up.get_token();
    target = ReceiveAndStart(std::move(far.other), {}, receiving);
    result = source->Migrate(std::move(near.one), options);
  }

  bool IsWhole(Machine& machine) const {
    const Pacer pacer(machine.memory());
    pacer.AwaitARound();
    machine.Pause();
    std::string held(data.size(), '?');
    Must(machine.memory().Read(kData, std::as_writable_bytes(std::span(held))));
    return held == data && pacer.CountStalePages() == 0;
  }

  void ExpectOnlyTheSourceRuns() {
    EXPECT_FALSE(result.ok());
    EXPECT_EQ(source->state(), MachineState::kRunning);
    EXPECT_TRUE(IsWhole(*source));
    give_up.request_stop();  // It cannot know that no hand-over was lost.
    EXPECT_FALSE(target.get().ok());
  }

  void ExpectOnlyTheTargetRunsOnceReconnected() {
    const uint64_t writes = Pacer(source->memory()).writes();
    if (!result.ok()) {
      EXPECT_EQ(source->state(), MachineState::kPaused);
      EXPECT_EQ(source->migration().stage, MigrationStage::kInterrupted);
      ASSERT_OK(source->Migrate(doorstep.Knock(), {}));
    }
    EXPECT_EQ(source->state(), MachineState::kStopped);
    EXPECT_TRUE(IsWhole(*Must(target.get())));
    EXPECT_EQ(Pacer(source->memory()).writes(), writes);
  }

  const MigrateOptions options;
  const std::string data = Scribble(2_MiB / 512, 1);
  const std::unique_ptr<Machine> source =
      Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 8_MiB}));
  Doorstep doorstep;
  std::stop_source give_up;
  std::optional<Wiretap> tap;
  std::future<absl::StatusOr<std::unique_ptr<Machine>>> target;
  absl::Status result;
};

std::vector<Kind> MessagesOf(const MigrateOptions& options) {
  using enum Kind;
  if (options.post_copy) return {kMissing, kState, kReady, kGo, kRunning, kFetch, kPages, kDone};
  return {kGreeting, kWelcome, kOffer, kAccept,  kPages, kEndOfRound, kRoundTaken,
          kState,    kReady,   kGo,    kRunning, kDone,  kBye};
}

void ExpectExactlyOneCopy(MigrateOptions options, Action action) {
  if (action == Action::kSilence) options.patience = milliseconds(500);
  std::array<int, 2> outcomes = {};
  for (const Kind kind : MessagesOf(options)) {
    SCOPED_TRACE(fmt::format("at message {}", static_cast<int>(kind)));
    TappedMove move(options, Wiretap::At(kind, action));
    const bool is_handed_over = move.source->migration().is_handed_over;
    ++outcomes[is_handed_over ? 1 : 0];
    if (is_handed_over) {
      move.ExpectOnlyTheTargetRunsOnceReconnected();
    } else {
      move.ExpectOnlyTheSourceRuns();
    }
    EXPECT_TRUE(Eventually([&] { return move.tap->has_interfered(); }))
        << "the move ended without that message: " << move.result;
  }
  EXPECT_THAT(outcomes, testing::Each(testing::Ge(2)));
}

TEST(BrokenMoves, ACutAtAnyMessageLeavesExactlyOneCopy) {
  for (const Action action : {Action::kCut, Action::kPassAndCut}) {
    ExpectExactlyOneCopy({}, action);
    ExpectExactlyOneCopy(PostCopyAtOnce(), action);
  }
}

TEST(BrokenMoves, LongSilenceAtAnyMessageLeavesExactlyOneCopy) {
  ExpectExactlyOneCopy({}, Action::kSilence);
  ExpectExactlyOneCopy(PostCopyAtOnce(), Action::kSilence);
}

TEST(BrokenMoves, ASilentTargetDoesNotKeepTheGuestHeld) {
  TappedMove move({.patience = milliseconds(500)}, Wiretap::At(Kind::kState, Action::kSilence));
  EXPECT_THAT(move.result, FailsAs(Code::kUnavailable, "500 ms"));
  move.ExpectOnlyTheSourceRuns();
}

TEST(BrokenMoves, ACancelCountsOnlyUntilTheHandOver) {
  for (const Kind kind : {Kind::kAccept, Kind::kReady, Kind::kGo}) {
    std::stop_source cancel;
    MigrateOptions options = PostCopyAtOnce();
    options.cancel = cancel.get_token();
    TappedMove move(options, [&](Kind seen, std::string& /*body*/) {
      if (seen == kind) cancel.request_stop();
      return Action::kPass;
    });
    if (kind == Kind::kGo) {
      EXPECT_OK(move.result);
      move.ExpectOnlyTheTargetRunsOnceReconnected();
    } else {
      EXPECT_THAT(move.result, HasCode(Code::kCancelled));
      move.ExpectOnlyTheSourceRuns();
    }
  }
}

// As soon as the guest runs on the target, and while most of its memory is missing.
Wiretap::Hook CutThePostCopy() {
  return [is_handed_over = false](Kind kind, std::string& /*body*/) mutable {
    is_handed_over |= kind == Kind::kGo;
    return kind == Kind::kPages && is_handed_over ? Action::kCut : Action::kPass;
  };
}

TEST(BrokenMoves, APostCopyWhoseSourceStaysAwayEndsInAnErrorAndNeverInZeros) {
  TappedMove move(PostCopyAtOnce(), CutThePostCopy(), {.reconnect_time = milliseconds(500)});
  EXPECT_THAT(move.result, FailsWith("stays paused"));
  const auto arrived = Must(move.target.get());
  EXPECT_FALSE(arrived->memory().View().Load<uint64_t>(TappedMove::kData).ok());
  EXPECT_THAT(arrived->Wait(), FailsWith("not connected again"));

  // The source still has the guest as it was at the hand-over.
  move.source->Resume();
  EXPECT_EQ(move.source->state(), MachineState::kPaused);
  ASSERT_OK(move.source->TakeBack());
  EXPECT_TRUE(move.IsWhole(*Move(*move.source)));
}

TEST(BrokenMoves, AnInterruptedPostCopyTakesOnlyItsOwnSourceAndCannotBeSaved) {
  TappedMove move(PostCopyAtOnce(), CutThePostCopy());
  const auto arrived = Must(move.target.get());
  EXPECT_THAT(arrived->Fork(), FailsWith("post-copy"));
  EXPECT_THAT(move.source->Fork(), FailsWith("handed over"));
  const auto stranger = Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 8_MiB}));
  EXPECT_THAT(stranger->Migrate(move.doorstep.Knock(), {}), FailsWith("another guest"));

  // Nor can the source give the guest to a second target.
  SocketPair ends;
  auto second = ReceiveAndStart(std::move(ends.other));
  EXPECT_THAT(move.source->Migrate(std::move(ends.one), {}), FailsWith("another target"));
  EXPECT_THAT(second.get(), HasCode(Code::kUnauthenticated));

  ASSERT_OK(move.source->Migrate(move.doorstep.Knock(), {}));
  EXPECT_TRUE(move.IsWhole(*arrived));
}

TEST(BrokenMoves, AFormerSourceThatRejoinsDoesNotHandOverTheNextMove) {
  TappedMove first({}, Wiretap::At(Kind::kGo, Action::kPassAndCut));
  const auto arrived = Must(first.target.get());
  SocketPair near;
  SocketPair far;
  const Wiretap tap(std::move(near.other), std::move(far.one), [&](Kind kind, std::string&) {
    if (kind != Kind::kEndOfRound) return Action::kPass;
    EXPECT_OK(first.source->Migrate(first.doorstep.Knock(), {}));
    return Action::kCut;
  });
  [[maybe_unused]] const auto third = ReceiveAndStart(std::move(far.other));
  EXPECT_THAT(arrived->Migrate(std::move(near.one), {}), HasCode(Code::kUnavailable));
  EXPECT_EQ(arrived->state(), MachineState::kRunning);
}

TEST(BrokenMoves, ATargetThatWaitsForItsSourceCanBeDestroyed) {
  TappedMove move(PostCopyAtOnce(), CutThePostCopy());
  const auto arrived = Must(move.target.get());
  ASSERT_TRUE(
      Eventually([&] { return arrived->migration().stage == MigrationStage::kInterrupted; }));
  arrived->Stop();
  EXPECT_EQ(Must(arrived->Wait()), StopReason::kStopped);
}

}  // namespace
}  // namespace kvmcore
