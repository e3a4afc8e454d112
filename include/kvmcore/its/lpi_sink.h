// Where ITSes send LPIs: the redistributors, in whatever form.
#pragma once

#include <cstdint>

#include "kvmcore/base/msi.h"

namespace kvmcore {

class ItsGroup;

inline constexpr uint32_t kFirstLpi = 8192;   // The lowest INTID that is an LPI.
inline constexpr uint32_t kLpiCount = 57344;  // INTIDs have 16 bits.

// An interrupt, and where it goes.
struct Lpi {
  uint32_t intid;
  uint32_t target;  // A redistributor's Processor_Number.

  bool operator==(const Lpi&) const = default;
};

// Every INTID and target that it is given is in range. The sink alone knows whether an LPI is
// enabled and at what priority, because guests change those without telling an ITS.
class LpiSink {
 public:
  virtual ~LpiSink() = default;

  // How many redistributors there are. Constant.
  virtual uint32_t target_count() const = 0;

  // From any number of threads at once, inside a read-side section that commands wait for, so it
  // must not wait for a command in turn. The INT command calls it too, just after `EndBatch`.
  virtual Delivery Signal(Lpi lpi) = 0;

  // The rest come one at a time, under the group's lock, and must not call the group.

  // `lpi.intid` is about to be signalled at `lpi.target`, for the first time or instead of at its
  // earlier target. An INTID has one mapping at a time.
  virtual void Map(Lpi lpi) = 0;
  // It will not be signalled until it is mapped again.
  virtual void Unmap(uint32_t /*intid*/) {}

  // These act on pending state, when no signal for an older mapping is under way any longer.
  virtual void Clear(Lpi lpi) = 0;
  virtual void MovePending(Lpi lpi, uint32_t to) = 0;
  virtual void MoveAllPending(uint32_t from, uint32_t to) = 0;

  // Read the guest's LPI configuration again.
  virtual void Invalidate(Lpi lpi) = 0;
  virtual void InvalidateAll(uint32_t target) = 0;

  // The guest is about to learn that the calls so far are complete. A sink for which each is costly
  // can gather them until here.
  virtual void EndBatch() {}

  // Says which group to tell when a redistributor turns LPIs on or off; null when that group goes.
  // Not under its lock.
  virtual void Attach(ItsGroup* /*group*/) {}
};

}  // namespace kvmcore
