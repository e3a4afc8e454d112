// Holds the limit with a two-handed clock. For the pager's thread.
//
// Userspace cannot see a guest's reads. So the front hand takes pages out of the guest's mapping
// into the staging area, where touching one costs a fault but no I/O, and marks it as warm. The
// back hand follows, and writes out those that are still there.
#pragma once

#include <cstdint>
#include <optional>

#include "paging/pager_state.h"

namespace kvmcore {

class Evictor {
 public:
  explicit Evictor(PagerState& state);

  void SetLimit(std::optional<uint64_t> bytes);

  // How many more pages may be brought in now.
  uint64_t room() const;
  // How many it tries to keep free, so that faults need not wait for writes.
  uint64_t reserve() const { return reserve_; }
  // The kernel is holding on to all that could be evicted, so faults have to go past the limit.
  bool stuck() const { return stuck_; }
  // It is past the limit for a reason that can end without its hearing.
  bool must_look_again() const { return stuck_ || limit_ > asked_limit_; }

  void NoteArrivals(uint64_t pages) { credit_ = std::min(credit_ + 2 * pages, staging_target_); }

  // Does a bounded piece of work, and says whether there was any.
  bool Advance();

 private:
  // Moves `hand` on, at most `laps` times round, until `visit` has dealt with `wanted` pages.
  // `visit` gets the rest of a block that holds pages in `state`, and answers with a `Visit`.
  struct Visit {
    uint64_t passed;
    uint64_t taken = 0;
  };
  template <typename Visitor>
  uint64_t Sweep(uint64_t& hand, PageState state, uint64_t wanted, uint64_t laps,
                 const Visitor& visit);

  // Each hand does what the limit asks of it, and returns how many pages that was. `staying` are
  // those that are held and not on their way out, and `mapped` those of them that are not staged.
  uint64_t MoveFrontHand(uint64_t mapped);
  uint64_t MoveBackHand(uint64_t staying);
  uint64_t batch() const { return std::min<uint64_t>(reserve_, 64); }
  Visit StageSome(PageRun run, uint64_t wanted);
  Visit WriteSome(PageRun run, uint64_t wanted);
  // These three take pages that are in the state `kWriting`, or have been rescued from it.
  void WriteWhatHasChanged(PageRun run);
  void Write(PageRun run);
  void FinishWrite(PageRun run, Home home);
  void FollowLimit();
  void Free(PageRun run);

  PagerState& state_;
  // All in pages.
  uint64_t asked_limit_ = 0;
  uint64_t limit_ = 0;    // Higher than that while pins would leave no room to run in.
  uint64_t ceiling_ = 0;  // Follows a lowered limit down, so that faults are served meanwhile.
  uint64_t reserve_ = 0;
  uint64_t staging_target_ = 0;
  // Staging is paid for by arrivals. Otherwise a working set just under the limit would be staged
  // and faulted back for ever.
  uint64_t credit_ = 0;
  uint64_t front_hand_ = 0;
  uint64_t back_hand_ = 0;
  size_t writes_ = 0;
  bool stuck_ = false;
};

}  // namespace kvmcore
