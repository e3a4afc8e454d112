// A whole interrupt controller in software, ready for a test to map interrupts in.
#pragma once

#include <array>
#include <vector>

#include "kvmcore/its/redistributors.h"
#include "support/its_driver.h"

namespace kvmcore {

// Two ITSes on software redistributors, with every LPI enabled at one priority.
struct Gic {
  static constexpr std::array kFrames = {GuestAddress(0x1'0808'0000), GuestAddress(0x1'080a'0000)};
  static constexpr GuestAddress kProperties{64_KiB};
  static constexpr uint64_t kPropbaser = kProperties.value() | 15;
  static constexpr uint64_t Pendbaser(uint64_t target) { return 1_MiB + target * 64_KiB; }

  explicit Gic(uint32_t targets) : sink(Must(Redistributors::Create(memory, targets))) {
    Must(memory.Write(kProperties, std::vector(kLpiCount, std::byte{0xa1})));
    for (uint32_t target = 0; target < targets; ++target)
      Must(sink->EnableLpis(target, kPropbaser, Pendbaser(target)));
  }

  Delivery Signal(uint32_t device, uint32_t event, size_t frame = 0) const {
    return group->Signal({kFrames[frame] + Its::kDoorbellOffset, event, device});
  }
  std::vector<uint32_t> TakeAll(uint32_t target) const {
    std::vector<uint32_t> taken;
    while (const std::optional<uint32_t> intid = sink->Acknowledge(target)) taken.push_back(*intid);
    return taken;
  }

  GuestMemory memory;
  const SlotId ram = Must(memory.Create(GuestAddress(0), Pages(192_MiB / kFrameSize)));
  const std::unique_ptr<Redistributors> sink;
  const std::unique_ptr<ItsGroup> group = Must(ItsGroup::Create(memory, *sink, kFrames));
  Its& its = group->its(0);
  const ItsDriver driver{memory, its, 64_MiB};
  const ItsDriver second_driver{memory, group->its(1), 128_MiB};
};

}  // namespace kvmcore
