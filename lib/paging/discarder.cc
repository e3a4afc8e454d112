#include "paging/discarder.h"

#include "memory/internals.h"

namespace kvmcore {

using enum PageState;

bool Discarder::Advance() {
  bool progress = false;
  for (Job& job : jobs_) progress |= state_.error.ok() && Advance(job);
  jobs_.remove_if([&](const Job& job) {
    const bool ended = job.forgets == 0 && (job.left.count == 0 || !state_.error.ok());
    if (ended) job.done();
    return ended;
  });
  return progress;
}

bool Discarder::Advance(Job& job) {
  if (job.left.count == 0 || job.forgets != 0) return false;
  const PageRun part = {job.left.first,
                        std::min(job.left.count, state_.pages.RestOfBlock(job.left.first).count)};
  const PageRun idle = state_.pages.Prefix(part, [](PageInfo info) {
    return info.state == kAbsent || info.state == kResident || info.state == kStaged;
  });
  if (idle.count == 0) return false;
  MemoryInternals::pins(state_.memory)
      .ForEachUnpinned(state_.region.RangeOf(idle),
                       [&](HostRange range) { Drop(state_.region.RunOf(range), job); });
  job.left = {idle.end(), job.left.count - idle.count};
  return true;
}

void Discarder::Drop(PageRun run, Job& job) {
  // A page that was evicted as zeros may have left blocks in swap earlier, so only one that has
  // never been there is sure to have none.
  const auto never_swapped = [](PageInfo info) { return info.is_at_home_in_source(); };
  const bool forget =
      state_.options.swap && state_.pages.Prefix(run, never_swapped).count != run.count;
  state_.region.DropResident(run);
  state_.region.DropStaged(run);
  state_.MarkAbsent(run, job.home);
  if (!forget) return;

  // Until the hole is punched, these pages must not be written to swap again.
  state_.pages.Set(run, kForgetting);
  ++job.forgets;
  state_.io.Forget(*state_.options.swap, run.offset(), run.bytes(),
                   [this, run, &job](const absl::Status&) {
                     state_.pages.Set(run, kAbsent);
                     --job.forgets;
                   });
}

}  // namespace kvmcore
