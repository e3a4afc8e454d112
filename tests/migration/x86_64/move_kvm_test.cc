// Migrations through the library that succeed, or are refused before any memory moves.
#include "arch/arch.h"
#include "devices/pmem/kind.h"
#include "machine/moving/offer.h"
#include "support/busy_guest.h"
#include "support/move.h"
#include "support/slow_link.h"
#include "support/wiretap.h"

namespace kvmcore {
namespace {

using migration::Kind;
using Moved = testing::TestWithParam<Backing>;
INSTANTIATE_TEST_SUITE_P(Backed, Moved, EveryBacking(), NameOfBacking);

TEST_P(Moved, AGuestGoesOn) {
  const BusyGuest guest(GetParam());
  EXPECT_TRUE(BusyGuest::GoesOn(*Move(*guest.machine), guest.data));
}

TEST(Moves, AGuestGoesOnInEitherWayUnderOtherLimits) {
  BusyGuest guest;
  const MachineConfig limited = {.memory_limit = 16_MiB};
  uint64_t step = 0;
  for (const MachineConfig& host : {MachineConfig(), limited}) {
    for (const MigrateOptions& options : {MigrateOptions(), PostCopyAtOnce()}) {
      guest.Change(++step * 4_MiB + 4_KiB, "changed");
      guest.Change(step * 4_MiB + 1_MiB, std::string(2_MiB, '\0'));
      std::unique_ptr<Machine> arrived = Move(*guest.machine, options, host);
      EXPECT_EQ(guest.machine->state(), MachineState::kStopped);
      EXPECT_EQ(guest.machine->migration().uses_post_copy, options.post_copy);
      EXPECT_EQ(arrived->migration().stage, MigrationStage::kDone);
      guest.machine = std::move(arrived);
      ASSERT_TRUE(BusyGuest::GoesOn(*guest.machine, guest.data)) << step;
    }
  }
  EXPECT_TRUE(BusyGuest::GoesOn(*Must(guest.machine->Fork()), guest.data));
  ASSERT_OK(guest.machine->Save(guest.shelf["saved"]));
  EXPECT_TRUE(BusyGuest::GoesOn(*BusyGuest::Restore(guest.shelf["saved"]), guest.data));
}

TEST_P(Moved, WhatTheTargetsSnapshotHasDoesNotTravel) {
  BusyGuest guest(GetParam());
  if (!exists(guest.shelf["origin"].state)) Must(guest.machine->Save(guest.shelf["origin"]));
  const ReceiveOptions with_it = {.snapshot = Must(Snapshot::Open(guest.shelf["origin"]))};
  Pacer(guest.machine->memory()).AwaitARound();
  uint64_t step = 0;
  for (const MigrateOptions& options : {MigrateOptions(), PostCopyAtOnce(), MigrateOptions()}) {
    guest.Change(++step * 4_MiB + 4_KiB, "changed");
    guest.Change(step * 4_MiB + 1_MiB, std::string(2_MiB, '\0'));
    guest.machine->Pause();
    auto arrived = Move(*guest.machine, options, {.cache = guest.cache.options()}, with_it);
    EXPECT_LT(guest.machine->migration().moved_bytes, BusyGuest::kBusyBytes + 1_MiB);
    EXPECT_EQ(arrived->state(), MachineState::kPaused);
    guest.machine = std::move(arrived);
    ASSERT_TRUE(BusyGuest::GoesOn(*guest.machine, guest.data)) << step;
  }
  EXPECT_TRUE(BusyGuest::GoesOn(*Must(guest.machine->Fork()), guest.data));
}

TEST(Moves, AForksChildBuildsOnAnAncestorOfItsParentsSnapshot) {
  BusyGuest guest(Backing::kCached);
  guest.Change(1_MiB, "in the diff");
  Must(guest.machine->Save(guest.shelf["diff"], {.diff = true}));
  guest.machine = BusyGuest::Restore(guest.shelf["diff"], {.cache = guest.cache.options()});
  guest.Change(9_MiB, "in the fork");
  guest.machine = Must(guest.machine->Fork());
  guest.Change(17_MiB, "in the child");
  const ReceiveOptions with_the_first = {.snapshot = Must(Snapshot::Open(guest.shelf["origin"]))};
  EXPECT_TRUE(BusyGuest::GoesOn(*Move(*guest.machine, {}, {}, with_the_first), guest.data));
  EXPECT_LT(guest.machine->migration().moved_bytes, BusyGuest::kBusyBytes + 4_MiB);
}

TEST(Moves, ASnapshotOfAnotherGuestOnlyBringsAWarning) {
  const BusyGuest other(Backing::kPaged);
  BusyGuest guest;
  guest.Change(0, std::string(4_MiB, '\0'));
  absl::Status warning;
  const auto arrived =
      Move(*guest.machine, {}, {.on_warning = [&](const absl::Status& why) { warning = why; }},
           {.snapshot = Must(Snapshot::Open(other.shelf["origin"]))});
  EXPECT_THAT(warning, FailsWith("all of it travels"));
  EXPECT_TRUE(BusyGuest::GoesOn(*arrived, guest.data));
}

TEST(Moves, ALimitedGuestIsNotPagedInAndZerosTakeNoRoom) {
  for (const MigrateOptions& options : {MigrateOptions(), PostCopyAtOnce()}) {
    const auto source = Must(
        Machine::Create({.kernel = GuestPath("pacer"), .memory = 1_GiB, .memory_limit = 16_MiB}));
    const std::string data = Scribble(32_MiB / 512, 1) + std::string(32_MiB, '\0');
    Must(source->memory().Write(GuestAddress(16_MiB), std::as_bytes(std::span(data))));
    const uint64_t loaded_before = source->pager()->stats().loaded;
    const auto arrived = Move(*source, options, {.memory_limit = 1_GiB});
    EXPECT_EQ(source->pager()->stats().loaded, loaded_before);
    EXPECT_LT(source->migration().moved_bytes, 33_MiB);
    EXPECT_LT(arrived->pager()->stats().resident_bytes, 48_MiB);
  }
}

TEST(Moves, TheGuestIsNoCloneAndKeepsItsGenerationId) {
  const auto generation_of = [](Machine& machine) {
    const Slot* slot = machine.memory().View().Find(FrameOf(arch::GenerationIdPlace().base));
    return std::vector(slot->host.data(), slot->host.data() + 16);
  };
  const BusyGuest guest;
  EXPECT_EQ(generation_of(*Move(*guest.machine)), generation_of(*guest.machine));
}

// It rewrites 1 MiB, which takes this link 100 ms unless it is compressed.
struct OverASlowLink : testing::Test {
  OverASlowLink() {
    Must(source->memory().Write(Pacer::kFirstPage, std::as_bytes(std::span(data))));
    Pacer(source->memory()).KeepWriting(data.size());
    Must(source->Start());
    Pacer(source->memory()).AwaitARound();
  }

  absl::Status Migrate(const MigrateOptions& options) {
    SocketPair near;
    SocketPair far;
    link = std::make_unique<SlowLink>(std::move(near.other), std::move(far.one),
                                      LinkSpeed{.bytes_a_second = 1e7});
    target = ReceiveAndStart(std::move(far.other));
    return source->Migrate(std::move(near.one), options);
  }

  const std::string data = Scribble(1_MiB / 512, 1);
  const std::unique_ptr<Machine> source =
      Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 8_MiB}));
  std::unique_ptr<SlowLink> link;
  std::future<absl::StatusOr<std::unique_ptr<Machine>>> target;
};

TEST_F(OverASlowLink, AGuestThatOutrunsItLeavesItsLastChangesBehind) {
  ASSERT_OK(Migrate({.max_pause = std::chrono::milliseconds(1), .post_copy = true}));
  EXPECT_TRUE(source->migration().uses_post_copy);
  EXPECT_GE(source->migration().rounds, 1);
  const auto arrived = Must(target.get());
  arrived->Pause();
  EXPECT_EQ(Pacer(arrived->memory()).CountStalePages(), 0);
}

TEST_F(OverASlowLink, OrIsSlowedAndGetsItsSpeedBackIfTheMoveIsCancelled) {
  std::stop_source cancel;
  const std::jthread watcher([&] {
    EXPECT_TRUE(Eventually([&] { return source->migration().cpu_percent < 50; }));
    cancel.request_stop();
  });
  EXPECT_THAT(Migrate({.max_pause = std::chrono::milliseconds(1), .cancel = cancel.get_token()}),
              HasCode(Code::kCancelled));
  EXPECT_FALSE(target.get().ok());
  EXPECT_EQ(source->migration().cpu_percent, 100);
  Pacer(source->memory()).AwaitARound();
}

TEST_F(OverASlowLink, WhatShrinksIsCompressed) {
  source->Pause();
  const std::string text(6_MiB, 'x');
  Must(source->memory().Write(Pacer::kFirstPage, std::as_bytes(std::span(text))));
  ASSERT_OK(Migrate({}));
  EXPECT_LT(link->bytes_carried(), text.size());
  std::string arrived(text.size(), '?');
  Must(Must(target.get())
           ->memory()
           .Read(Pacer::kFirstPage, std::as_writable_bytes(std::span(arrived))));
  EXPECT_TRUE(arrived == text);
}

// Returns what the source is told, if that message is changed on its way.
absl::Status RefusalOf(Kind kind, const std::function<void(std::string&)>& change) {
  const auto source = Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 8_MiB}));
  Must(source->Start());
  SocketPair near;
  SocketPair far;
  const Wiretap tap(std::move(near.other), std::move(far.one), [&](Kind seen, std::string& body) {
    EXPECT_NE(seen, Kind::kPages);
    if (seen == kind) change(body);
    return Wiretap::Action::kPass;
  });
  auto target = ReceiveAndStart(std::move(far.other));
  absl::Status refusal = source->Migrate(std::move(near.one), {});
  EXPECT_FALSE(target.get().ok());
  Pacer(source->memory()).Ask();
  return refusal;
}

absl::Status RefusalOfOffer(const std::function<void(Offer&)>& change) {
  return RefusalOf(Kind::kOffer, [&](std::string& body) {
    Offer offer = Must(Offer::Decode(body));
    change(offer);
    body = offer.Encode();
  });
}

TEST(Moves, TheTargetChecksAllBeforeAnyMemoryMoves) {
  EXPECT_THAT(RefusalOf(Kind::kGreeting, [](std::string& body) { body[8] = 9; }),
              FailsWith("version 9"));
  EXPECT_THAT(RefusalOfOffer([](Offer& offer) { offer.state.architecture = "arm64"; }),
              FailsWith("arm64"));
  EXPECT_THAT(RefusalOfOffer([](Offer& offer) { offer.state.shape.memory = 1_TiB * 8; }),
              FailsWith("of memory"));
  EXPECT_THAT(RefusalOfOffer([](Offer& offer) { offer.state.devices.resize(1); }),
              FailsWith("other devices"));
  EXPECT_THAT(RefusalOfOffer([](Offer& offer) { offer.builds_on_snapshot = true; }),
              FailsWith("that the target lacks"));
  const auto claim_another_vendor = [](Offer& offer) {
    constexpr uint64_t kFirstCpuidLeaf = 0x300;
    constexpr size_t kEbx = 16;
    offer.state.board.chipset.values.at(kFirstCpuidLeaf)[kEbx] ^= 1;
  };
  EXPECT_THAT(RefusalOfOffer(claim_another_vendor), FailsWith("another vendor"));
}

TEST(Moves, NoOfferMakesTheTargetsPersistentMemoryWritable) {
  const ScratchDirectory files;
  const PmemConfig lent = {.path = files.Write("pmem", std::string(2_MiB, 'a')), .read_only = true};
  const auto source =
      Must(Machine::Create({.kernel = GuestPath("pacer"), .memory = 8_MiB, .pmem = {lent}}));
  PmemConfig writable = source->config().pmem[0];
  writable.read_only = false;

  SocketPair near;
  SocketPair far;
  const Wiretap tap(std::move(near.other), std::move(far.one), [&](Kind seen, std::string& body) {
    if (seen != Kind::kOffer) return Wiretap::Action::kPass;
    Offer offer = Must(Offer::Decode(body));
    offer.state.shape.devices.at(0).settings = pmem::Kind().Split(writable).shape;
    body = offer.Encode();
    return Wiretap::Action::kPass;
  });
  auto target = ReceiveAndStart(std::move(far.other), {.pmem = {lent}});
  EXPECT_FALSE(source->Migrate(std::move(near.one), {}).ok());
  EXPECT_THAT(target.get(), FailsWith("writes to persistent memory"));
}

}  // namespace
}  // namespace kvmcore
