// Saves of a guest that goes on writing.
#include <poll.h>

#include "support/busy_guest.h"

namespace kvmcore {
namespace {

using LiveSave = testing::TestWithParam<Backing>;
INSTANTIATE_TEST_SUITE_P(Backed, LiveSave, EveryBacking(), NameOfBacking);

TEST_P(LiveSave, IsOfOneInstantAndSoIsItsDiff) {
  BusyGuest guest(GetParam());
  const Pacer pacer(guest.machine->memory());
  // The guest runs meanwhile, and some data that was copied turns into zeros or other data.
  uint64_t calls = 0;
  const auto meddle = [&](uint64_t done, uint64_t total) {
    if (done != total || ++calls != 1) return;
    pacer.AwaitARound();
    guest.Change(4_KiB, std::string(8_KiB, '\0'));
    guest.Change(1_MiB, std::string(64_KiB, '\0') + "changed");
  };
  const MemoryFormat format =
      GetParam() == Backing::kMapped ? MemoryFormat::kRaw : MemoryFormat::kPacked;
  ASSERT_OK(guest.machine->Save(guest.shelf["full"],
                                {.format = format, .progress = meddle, .live = true}));
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["full"]), guest.data));
  EXPECT_OK(Must(Snapshot::Open(guest.shelf["full"])).Verify());

  guest.Change(9_MiB, "later");
  ASSERT_OK(guest.machine->Save(guest.shelf["diff"], {.diff = true, .live = true}));
  EXPECT_LT(Must(Snapshot::Open(guest.shelf["diff"])).info().data_bytes,
            BusyGuest::kBusyBytes + 1_MiB);
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["diff"]), guest.data));
  EXPECT_GT(guest.machine->stats().latest_pause.count(), 0);
}

TEST(LiveSaves, TheFirstOfACloneCanBeADiff) {
  BusyGuest guest(Backing::kCached);
  guest.Change(9_MiB, "later");
  ASSERT_OK(guest.machine->Save(guest.shelf["diff"], {.diff = true, .live = true}));
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["diff"]), guest.data));
}

TEST(LiveSaves, ACancelAtAnyStepLeavesTheGuestRunningAndItsNextDiffComplete) {
  BusyGuest guest;
  ASSERT_OK(guest.machine->Save(guest.shelf["base"]));
  uint64_t cancelled = 0;
  for (const bool live : {false, true}) {
    for (uint64_t steps = 0; steps < 6; ++steps) {
      guest.Change((++cancelled) * 1_MiB, "changed");
      std::stop_source source;
      if (steps == 0) source.request_stop();
      const auto cancel = [&, left = steps](uint64_t done, uint64_t total) mutable {
        if (--left == 0 || done == total) source.request_stop();
      };
      const SaveOptions options = {
          .diff = true, .progress = cancel, .live = live, .cancel = source.get_token()};
      EXPECT_THAT(guest.machine->Save(guest.shelf["diff"], options), HasCode(Code::kCancelled));
      EXPECT_THAT(guest.machine->Capture({.progress = cancel, .cancel = source.get_token()}),
                  HasCode(Code::kCancelled));
    }
  }
  EXPECT_TRUE(std::filesystem::is_empty(guest.shelf["diff"].state.parent_path()));
  Pacer(guest.machine->memory()).AwaitARound();
  ASSERT_OK(guest.machine->Save(guest.shelf["diff"], {.diff = true}));
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["diff"]), guest.data));
}

TEST(LiveSaves, APlainOneIsRefused) {
  const BusyGuest guest;
  EXPECT_THAT(guest.machine->Save(guest.shelf["plain"], {.plain = true, .live = true}),
              HasCode(Code::kInvalidArgument));
}

TEST(EventLoop, CanWaitForAMachineWithATimeoutOrOnADescriptor) {
  const auto machine = Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 32_MiB}));
  ASSERT_OK(machine->Start());
  pollfd stopped = {.fd = Must(machine->StoppedDescriptor()), .events = POLLIN, .revents = 0};
  EXPECT_EQ(Must(machine->WaitFor(std::chrono::milliseconds(5))), std::nullopt);
  EXPECT_EQ(poll(&stopped, 1, 0), 0);
  machine->Stop();
  EXPECT_EQ(poll(&stopped, 1, 60'000), 1);
  EXPECT_EQ(Must(machine->WaitFor({})), StopReason::kStopped);
  EXPECT_EQ(Must(machine->WaitFor(std::chrono::nanoseconds::max())), StopReason::kStopped);
}

}  // namespace
}  // namespace kvmcore
