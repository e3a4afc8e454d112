#include "paging/evictor.h"

#include <algorithm>
#include <utility>

#include "base/window.h"
#include "memory/internals.h"

namespace kvmcore {
namespace {

using enum PageState;

constexpr size_t kMaxWrites = 32;
constexpr uint64_t kMaxPagesPerTurn = 256;  // Faults wait while a turn lasts.
constexpr uint64_t kLapsToAgeOut = 4;

uint64_t Surplus(uint64_t value, uint64_t bound) { return value - std::min(value, bound); }

}  // namespace

Evictor::Evictor(PagerState& state) : state_(state) { SetLimit(state.options.limit); }

void Evictor::SetLimit(std::optional<uint64_t> bytes) {
  const bool binds = bytes && *bytes < state_.options.size;
  asked_limit_ = limit_ = (binds ? *bytes : 1024_TiB) / HostPageSize();
  reserve_ = std::clamp<uint64_t>(limit_ / 32, 4, 16_MiB / HostPageSize());
  staging_target_ = limit_ / 8;
  ceiling_ = std::max(limit_, state_.pages.held());
}

uint64_t Evictor::room() const { return Surplus(ceiling_, state_.pages.held()); }

void Evictor::FollowLimit() {
  const uint64_t pinned = MemoryInternals::pins(state_.memory).pinned_pages();
  limit_ = std::max(asked_limit_, pinned + kMinPagerLimit / HostPageSize());
  ceiling_ = std::max(limit_, std::min(ceiling_, state_.pages.held() + reserve_));
}

// Above the limit, faults get only half of what is freed, or they could keep us there for ever.
void Evictor::Free(PageRun run) {
  state_.region.DropStaged(run);
  ceiling_ = std::max(limit_, Surplus(ceiling_, DivideUp(run.count, 2)));
}

bool Evictor::Advance() {
  const uint64_t room_before = room();
  FollowLimit();
  const PageTable& pages = state_.pages;
  const uint64_t leaving = pages.total(kWriting) + pages.total(kRescued);
  // With no room left, do not count on the writes in flight: one slow write would hold everyone up.
  const bool starved = room() == 0 && leaving < staging_target_;
  const uint64_t staying = pages.held() - (starved ? 0 : leaving);
  const uint64_t mapped = staying - pages.total(kStaged);
  const uint64_t staged = MoveFrontHand(mapped);
  const uint64_t written = MoveBackHand(staying);
  const bool was_stuck =
      std::exchange(stuck_, mapped + reserve_ > limit_ &&
                                staged + written + writes_ + pages.total(kLoading) == 0);
  return staged + written != 0 || (stuck_ && !was_stuck) || room() > room_before;
}

uint64_t Evictor::MoveFrontHand(uint64_t mapped) {
  const uint64_t must = Surplus(mapped + reserve_, limit_);
  const uint64_t may = std::min(Surplus(mapped + reserve_ + staging_target_, limit_), credit_);
  if (must == 0 && may < batch()) return 0;
  const uint64_t staged =
      Sweep(front_hand_, kResident, std::clamp(std::max(must, may), batch(), kMaxPagesPerTurn),
            kLapsToAgeOut, [this](PageRun run, uint64_t left) { return StageSome(run, left); });
  credit_ = staged == 0 ? 0 : Surplus(credit_, staged);
  return staged;
}

uint64_t Evictor::MoveBackHand(uint64_t staying) {
  const uint64_t excess = Surplus(staying + reserve_, limit_);
  if (excess == 0) return 0;
  return Sweep(back_hand_, kStaged, std::clamp(excess, batch(), kMaxPagesPerTurn), 1,
               [this](PageRun run, uint64_t left) { return WriteSome(run, left); });
}

template <typename Visitor>
uint64_t Evictor::Sweep(uint64_t& hand, PageState state, uint64_t wanted, uint64_t laps,
                        const Visitor& visit) {
  const PageTable& pages = state_.pages;
  uint64_t taken = 0;
  for (uint64_t passed = 0; passed < laps * pages.size() && taken < wanted &&
                            pages.total(state) != 0 && state_.error.ok();) {
    const PageRun rest = pages.RestOfBlock(hand);
    const PageRun others =
        !pages.BlockHas(hand, state)
            ? rest
            : pages.Prefix(rest, [=](PageInfo info) { return info.state != state; });
    const Visit step = others.count != 0 ? Visit{others.count} : visit(rest, wanted - taken);
    if (step.passed == 0) break;
    taken += step.taken;
    passed += step.passed;
    hand = (hand + step.passed) % pages.size();
  }
  return taken;
}

Evictor::Visit Evictor::StageSome(PageRun run, uint64_t wanted) {
  PageTable& pages = state_.pages;
  const PageRun young =
      pages.Prefix(run, [](PageInfo info) { return info.state == kResident && info.age != 0; });
  if (young.count != 0) {
    pages.Update(young, [](PageInfo& info) { --info.age; });
    return {young.count};
  }

  wanted = std::min(wanted, state_.region.max_transfer());
  const PageRun old = pages.Prefix({run.first, std::min(run.count, wanted)}, [](PageInfo info) {
    return info.state == kResident && info.age == 0;
  });
  uint64_t taken = 0;
  MemoryInternals::pins(state_.memory)
      .ForEachUnpinned(state_.region.RangeOf(old), [&](HostRange range) {
        const PageRun free = state_.region.RunOf(range);
        const absl::StatusOr<uint64_t> count = state_.region.Stage(free);
        if (!state_.Check(count.status())) return;
        pages.Set({free.first, *count}, kStaged);
        taken += *count;
      });
  return {old.count, taken};
}

Evictor::Visit Evictor::WriteSome(PageRun run, uint64_t wanted) {
  if (writes_ >= kMaxWrites) return {0};
  const auto may_be_clean = [this](PageInfo info) {
    const PagerOptions& options = state_.options;
    return options.drop_clean_pages && options.source && info.is_at_home_in_source();
  };
  const bool compares = may_be_clean(state_.pages.Get(run.first));
  const auto is_alike = [&](PageInfo info) {
    return info.state == kStaged && may_be_clean(info) == compares;
  };
  const PageRun staged = state_.pages.Prefix({run.first, std::min(run.count, wanted)}, is_alike);
  const auto is_zeros = [&](uint64_t page) { return AllZeros(state_.region.Staged({page, 1})); };
  const bool zeros = is_zeros(staged.first);
  PageRun alike = {staged.first, 1};
  while (alike.count < staged.count && is_zeros(alike.end()) == zeros) ++alike.count;

  if (zeros) {
    Free(alike);
    state_.MarkAbsent(alike, Home::kZeros);
    state_.stats.evicted += alike.count;
    state_.stats.evicted_zeros += alike.count;
  } else if (compares) {
    state_.pages.Set(alike, kWriting);
    WriteWhatHasChanged(alike);
  } else {
    state_.pages.Set(alike, kWriting);
    Write(alike);
  }
  return {alike.count, alike.count};
}

// It goes by the bytes. KVM's dirty log costs huge pages, and misses a host write that is under
// way.
void Evictor::WriteWhatHasChanged(PageRun run) {
  const auto sort_out = [this, run](const absl::Status& status, const std::vector<bool>& is_same) {
    --writes_;
    if (!state_.Check(status)) return;
    for (uint64_t first = 0, end = 0; first < run.count; first = end) {
      while (end < run.count && is_same[end] == is_same[first]) ++end;
      const PageRun part = {run.first + first, end - first};
      if (is_same[first]) {
        FinishWrite(part, Home::kSourceAgain);
      } else {
        Write(part);
      }
    }
  };
  ++writes_;
  state_.io.Compare(*state_.options.source, run.offset(), state_.region.Staged(run), sort_out);
}

void Evictor::Write(PageRun run) {
  const auto finish = [this, run](const absl::Status& status) {
    --writes_;
    if (state_.Check(status)) FinishWrite(run, Home::kSwap);
  };
  ++writes_;
  state_.io.Write(*state_.options.swap, run.offset(), state_.region.Staged(run), finish);
}

void Evictor::FinishWrite(PageRun run, Home home) {
  Free(run);
  for (uint64_t page = run.first; page < run.end(); ++page) {
    if (state_.pages.Get(page).state == kRescued) {
      state_.pages.Update({page, 1}, [home](PageInfo& info) {
        info.state = kResident;
        info.home = home;  // So that a discard frees any space in swap.
      });
    } else {
      state_.MarkAbsent({page, 1}, home);
      ++state_.stats.evicted;
      if (home == Home::kSourceAgain) ++state_.stats.evicted_clean;
    }
  }
}

}  // namespace kvmcore
