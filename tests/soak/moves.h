// Migrations of the soak's guest: those that succeed, and those after which it is still at the
// source.
#pragma once

#include "soak/disks.h"
#include "soak/guest.h"
#include "support/wiretap.h"

namespace kvmcore::soak {

class Moves {
 public:
  enum class Way : uint8_t { kPreCopy, kPostCopy };

  explicit Moves(Disks& disks) : disks_(disks) {}

  // Returns the target, once the source has ended.
  std::unique_ptr<Vmm> Move(Vmm& source, Way way) {
    std::unique_ptr<Vmm> target = StartTarget();
    const std::string report = MustExecute(Command(source, target->address(), way));
    const bool post_copy = way == Way::kPostCopy;
    EXPECT_THAT(report, HasSubstr(fmt::format("\"post_copy\": {}", post_copy)));
    source.ExpectExit(0);
    disks_.NoteMoved();
    if (post_copy) {
      ++post_copies_;
    } else {
      ++pre_copies_;
    }
    return target;
  }

  // In each of these ways in turn.
  void Fail(Vmm& source) {
    constexpr std::array kFailures = {&Moves::KillTheTargetInAPostCopy, &Moves::CutTheLine,
                                      &Moves::KillTheTargetWhileTheGuestIsHeld, &Moves::Cancel};
    const std::unique_ptr<Vmm> target = StartTarget();
    kFailures[failures_++ % kFailures.size()](source, *target);
    disks_.NoteFailedMove();
  }

  std::string Summary() const {
    return fmt::format("moves: {} by pre-copy, {} by post-copy, {} that were made to fail",
                       pre_copies_, post_copies_, failures_);
  }

 private:
  using Kind = migration::Kind;

  // A move that has got as far as the `count`th message of a kind, and gets no further.
  class StalledMove {
   public:
    StalledMove(const Vmm& source, const Vmm& target, Way way, Kind kind, int count = 1)
        : ctl_(Command(source, address_, way)) {
      const auto stall = [kind, count](Kind seen, std::string& /*body*/) mutable {
        const bool is_there = seen == kind && --count == 0;
        return is_there ? Wiretap::Action::kSilence : Wiretap::Action::kPass;
      };
      tap_ = std::make_unique<Wiretap>(Accept(listener_),
                                       Endpoint::Unix(target.address()).Connect(), stall);
      Await("the move to stall", [this] { return tap_->has_interfered(); });
    }

    void Cut() { tap_.reset(); }

    // What `vmm ctl migrate` says as it ends.
    std::string Failure() {
      const Outcome outcome = ctl_.Wait();
      EXPECT_EQ(outcome.status, 1) << outcome.out << outcome.err;
      return outcome.err;
    }

   private:
    const ScratchDirectory files_;
    const std::string address_ = files_.path() / "tap";
    const Fd listener_ = Endpoint::Unix(address_).Listen();
    Process ctl_;
    std::unique_ptr<Wiretap> tap_;
  };

  // An emulated host can keep to neither the usual patience nor the usual pause.
  static Words LinkFlags() { return {"--patience", "2m", "--reconnect-time", "0"}; }
  static Words Command(const Vmm& source, const std::string& address, Way way) {
    Words flags = {"--json", "--max-pause", "10s"};
    if (way == Way::kPostCopy) flags = {"--json", "--max-pause", "0", "--post-copy"};
    return MigrateCommand(source.socket(), address, Joined(flags, LinkFlags()));
  }

  std::unique_ptr<Vmm> StartTarget() const {
    const Words flags = Limited(Joined(disks_.FlagsForTarget(), LinkFlags()));
    return std::make_unique<Vmm>(Vmm::Awaiting{.flags = flags});
  }

  static void CutTheLine(Vmm& source, Vmm& target) {
    StalledMove move(source, target, Way::kPreCopy, Kind::kPages, /*count=*/30);
    move.Cut();
    EXPECT_THAT(move.Failure(), HasSubstr("the target"));
    target.ExpectExit(1);
  }

  static void Cancel(Vmm& source, Vmm& target) {
    StalledMove move(source, target, Way::kPreCopy, Kind::kEndOfRound);
    source.Ctl({"cancel"});
    EXPECT_THAT(move.Failure(), HasSubstr("cancelled"));
    move.Cut();
    target.ExpectExit(1);
  }

  static void KillTheTargetWhileTheGuestIsHeld(Vmm& source, Vmm& target) {
    StalledMove move(source, target, Way::kPreCopy, Kind::kReady);
    target.Kill();
    move.Cut();
    EXPECT_THAT(move.Failure(), HasSubstr("the target"));
  }

  static void KillTheTargetInAPostCopy(Vmm& source, Vmm& target) {
    StalledMove move(source, target, Way::kPostCopy, Kind::kRunning);
    target.Kill();
    move.Cut();
    EXPECT_THAT(move.Failure(), HasSubstr("handed over"));
    EXPECT_THAT(Execute(source.CtlCommand({"resume"})).err, HasSubstr("take-back"));
    source.Ctl({"take-back"});
  }

  Disks& disks_;
  int pre_copies_ = 0;
  int post_copies_ = 0;
  size_t failures_ = 0;
};

}  // namespace kvmcore::soak
