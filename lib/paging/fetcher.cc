#include "paging/fetcher.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

#include "base/status.h"

namespace kvmcore {
namespace {

using enum PageState;

// Read-ahead has a small allowance of its own, so a demand never queues behind it.
constexpr size_t kMaxDemandReads = 128;
constexpr size_t kMaxAheadReads = 3;
constexpr uint64_t kMaxWindow = 8_MiB;

constexpr uint8_t kNewAge = 1;
constexpr uint8_t kWarmAge = 3;  // For a page that has shown that it is in use.

}  // namespace

Fetcher::Fetcher(PagerState& state, Evictor& evictor, HostMemory huge_buffers)
    : state_(state),
      evictor_(evictor),
      read_ahead_(state.pages.size(), state.pages.block_size()),
      huge_buffers_(std::move(huge_buffers)) {
  for (size_t i = 0; i < kHugeBuffers && state.region.can_move(); ++i) {
    free_huge_buffers_.push_back(huge_buffers_.data() + i * HugePageSize());
  }
}

void Fetcher::OnFault(uint64_t page) {
  ++state_.stats.faults;
  const PageInfo info = state_.pages.Get(page);
  if (info.present()) {  // It arrived while the fault was on its way to us.
    ++state_.stats.merged_faults;
    state_.region.userfaultfd().Wake(state_.region.RangeOf({page, 1}));
    return;
  }
  const auto [wait, is_first_to_wait] = faults_.try_emplace(page);
  if (!is_first_to_wait) {
    ++state_.stats.merged_faults;
    return;
  }
  wait->second = clock_.Begin();

  // If the fault carries on a run, the guest has used what was read ahead, up to and with this
  // page.
  const auto [passed, wanted] = read_ahead_.OnFault(page, max_window());
  NoteUsed({.first = passed.first, .count = page + 1 - passed.first});
  if (info.state == kLoading) {
    ++state_.stats.merged_faults;
  } else {
    unserved_.push_back(wanted);
  }
}

uint64_t Fetcher::max_window() const {
  return std::min(std::min(kMaxWindow, window_limit_) / HostPageSize(), evictor_.reserve());
}

bool Fetcher::ServeFaults() {
  const size_t count = unserved_.size();
  for (size_t i = 0; i < count; ++i) {
    const PageRun run = unserved_.front();
    unserved_.pop_front();
    const bool has_arrived = !faults_.contains(run.first);
    if (has_arrived) continue;
    const bool must_wait = Bring(run, Urgency::kDemand) == 0;
    if (must_wait) unserved_.push_back(run);
  }
  return unserved_.size() < count;
}

bool Fetcher::ReadAheadOnce() {
  if (!unserved_.empty()) return false;
  return read_ahead_.Advance([this](PageRun run) { return Bring(run, Urgency::kAhead); }) != 0;
}

uint64_t Fetcher::Bring(PageRun run, Urgency urgency) {
  if (!state_.error.ok()) return 0;
  const PageTable& pages = state_.pages;
  const PageInfo first = pages.Get(run.first);
  // It takes only as many pages as can be treated alike: in one block, one state and one place.
  run.count = std::min(run.count, pages.RestOfBlock(run.first).count);
  run = pages.Prefix(run, [=](PageInfo info) {
    return info.state == first.state && (info.state != kAbsent || info.home == first.home);
  });
  const uint8_t age = urgency == Urgency::kDemand ? kWarmAge : kNewAge;

  switch (first.state) {
    case kAbsent:
      return BringAbsent(run, urgency);
    case kStaged:
      run.count = std::min(run.count, state_.region.max_transfer());
      state_.stats.second_chances += run.count;
      Arrive(run, kResident, age, state_.region.Unstage(run));
      return run.count;
    case kWriting:  // The write goes on from the staged copy, so this takes a page of room.
      run.count = std::min(run.count, evictor_.room());
      state_.stats.second_chances += run.count;
      Arrive(run, kRescued, age, state_.region.Copy(run, state_.region.Staged(run).data()));
      return run.count;
    case kForgetting:
      return 0;
    case kLoading:
    case kResident:
    case kRescued:
      break;
  }
  return run.count;
}

PageSource* Fetcher::SourceAt(Home home) const {
  if (home == Home::kZeros) return nullptr;
  if (home == Home::kSwap) return state_.options.swap.get();
  return state_.options.source.get();
}

uint64_t Fetcher::PagesWithRoom(uint64_t wanted, Urgency urgency) {
  const uint64_t room = evictor_.room();
  if (urgency == Urgency::kDemand) {
    // If nothing can be evicted, one page goes over the limit, or the guest would wait for ever.
    if (room == 0 && evictor_.stuck()) return 1;
    return std::min(wanted, room);
  }
  // Read-ahead leaves half of the reserve to faults, and waits for a whole run rather than dribble.
  const uint64_t half_reserve = evictor_.reserve() / 2;
  const uint64_t count = std::min(wanted, half_reserve);
  return room >= count + half_reserve ? count : 0;
}

uint64_t Fetcher::BringAbsent(PageRun run, Urgency urgency) {
  PageSource* source = SourceAt(state_.pages.Get(run.first).home);
  const size_t max_reads = urgency == Urgency::kDemand ? kMaxDemandReads : kMaxAheadReads;
  if (source != nullptr && reads_in_flight(urgency) == max_reads) return 0;
  run.count = PagesWithRoom(run.count, urgency);
  if (run.count == 0) return 0;

  const bool is_whole_block = run.count == state_.pages.block_size();
  const Buffer huge = is_whole_block ? TakeHugeBuffer() : nullptr;
  if (!huge) run.count = std::min(run.count, ReadBuffers::kSize / HostPageSize());

  NoteAsked(run, urgency);
  if (source != nullptr) {
    Load(run, *source, urgency, huge);
  } else {
    FillWithZeros(run, huge);
  }
  return run.count;
}

void Fetcher::FillWithZeros(PageRun run, const Buffer& huge) {
  state_.stats.zero_filled += run.count;
  const bool has_huge_page = huge && madvise(huge.get(), run.bytes(), MADV_POPULATE_WRITE) == 0;
  const absl::Status installed =
      has_huge_page ? state_.region.AdoptHugePage(run, huge.get()) : state_.region.Zero(run);
  Arrive(run, kResident, kNewAge, installed);
}

bool Fetcher::Offer(PageRun run, const std::byte* bytes) {
  if (!state_.error.ok() || evictor_.room() < run.count + 2 * evictor_.reserve()) return false;
  for (PageRun rest = run; rest.count != 0;) {
    const PageRun part = state_.pages.Prefix(
        rest, [](PageInfo info) { return info.state == kAbsent && info.home == Home::kSource; });
    if (part.count != 0) {
      NoteAsked(part, Urgency::kAhead);
      state_.stats.loaded += part.count;
      Arrive(part, kResident, kNewAge,
             state_.region.Copy(part, bytes + (part.offset() - run.offset())));
    }
    const uint64_t passed = std::max<uint64_t>(part.count, 1);
    rest = {rest.first + passed, rest.count - passed};
  }
  return true;
}

Fetcher::Buffer Fetcher::TakeHugeBuffer() {
  if (free_huge_buffers_.empty()) return nullptr;
  std::byte* buffer = free_huge_buffers_.back();
  free_huge_buffers_.pop_back();
  return {buffer, [this](std::byte* emptied) { free_huge_buffers_.push_back(emptied); }};
}

void Fetcher::Load(PageRun run, PageSource& source, Urgency urgency, const Buffer& huge) {
  const bool is_huge = huge != nullptr;
  Buffer buffer = huge;
  if (!is_huge) {
    absl::StatusOr<Buffer> taken = read_buffers_.Take(run.bytes());
    if (!state_.Check(taken.status())) return;
    buffer = *std::move(taken);
  }

  // Back on this thread, once the read has ended. Installing the pages wakes whoever waits for
  // them.
  const auto install = [this, run, urgency, buffer, is_huge](const absl::Status& read) {
    --reads_in_flight(urgency);
    if (!state_.Check(read)) return;
    state_.stats.loaded += run.count;
    const PagedRegion& region = state_.region;
    const absl::Status installed =
        is_huge ? region.AdoptHugePage(run, buffer.get()) : region.Copy(run, buffer.get());
    Arrive(run, kResident, kNewAge, installed);
  };
  ++reads_in_flight(urgency);
  state_.io.Read(source, run.offset(), {buffer.get(), run.bytes()}, install);
}

void Fetcher::NoteAsked(PageRun run, Urgency urgency) {
  state_.pages.Set(run, kLoading);
  evictor_.NoteArrivals(run.count);
  // A `PageRequester` wants all of its pages; a fault, only the one that it is on.
  if (urgency == Urgency::kDemand) {
    const bool is_for_a_fault = faults_.contains(run.first);
    if (!is_for_a_fault) return;
    run = {run.first + 1, run.count - 1};
  }
  state_.pages.Update(run, [](PageInfo& info) { info.ahead = true; });
  state_.stats.read_ahead += run.count;
}

void Fetcher::NoteUsed(PageRun run) {
  state_.pages.Update(run, [&](PageInfo& info) {
    state_.stats.read_ahead_used += info.ahead ? 1 : 0;
    info.ahead = false;
  });
}

void Fetcher::Arrive(PageRun run, PageState state, uint8_t age, const absl::Status& installed) {
  if (!state_.Check(installed)) return;
  state_.pages.Update(run, [=](PageInfo& info) {
    info.state = state;
    info.age = age;
  });
  auto fault = faults_.lower_bound(run.first);
  while (fault != faults_.end() && fault->first < run.end()) {
    const FaultClock::Time now = clock_.End(fault->second, state_.stats);
    fault = faults_.erase(fault);
    const std::function<void()>& on_thrashing = state_.options.on_thrashing;
    if (on_thrashing && thrash_watch_.HasBegun(now, state_.stats)) on_thrashing();
  }
}

}  // namespace kvmcore
