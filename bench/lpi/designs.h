// The three designs, each with the same mappings on the same sink.
#pragma once

#include "baselines/lpi_caches.h"
#include "support/gic.h"

namespace kvmcore::bench {

struct Shape {
  uint32_t vcpus;
  uint32_t devices;
  uint32_t events;      // Of each device.
  uint32_t iterations;  // How often a device signals each of them.
  bool remapping = false;

  // Events are dealt to the vCPUs in turn.
  Lpi LpiOf(uint32_t device, uint32_t event) const {
    const uint32_t index = device * events + event;
    return {kFirstLpi + index, index % vcpus};
  }
};

inline constexpr GuestAddress kDoorbell = Gic::kFrames[0] + Its::kDoorbellOffset;

class Ours {
 public:
  Ours(Gic& gic, const Shape& shape) : gic_(gic) {
    bool accepted = true;
    for (uint32_t vcpu = 0; vcpu < shape.vcpus; ++vcpu)
      accepted &= gic.driver.Run(gits::Mapc(vcpu, vcpu));
    for (uint32_t device = 0; device < shape.devices; ++device) {
      accepted &= gic.driver.Run(gits::Mapd(device, gic.driver.Itt(device), 10));
      for (uint32_t event = 0; event < shape.events; ++event) {
        const Lpi lpi = shape.LpiOf(device, event);
        accepted &= gic.driver.Run(gits::Mapti(device, event, lpi.intid, lpi.target));
      }
    }
    if (!accepted) throw std::runtime_error("the ITS refused a mapping");
  }

  Delivery Signal(Msi msi) { return gic_.group->Signal(msi); }
  // The sink has all of an LPI's state, and nothing counts references to it.
  void Retire(uint32_t /*intid*/) {}
  uint64_t misses() const { return gic_.its.stats().misses; }

  // Maps and discards an event that no device signals.
  void Invalidate() {
    if (!gic_.driver.Run(
            {gits::Mapti(0, 1000, 65535, 0), gits::OnEvent(gits::kDiscard, 0, 1000)})) {
      throw std::runtime_error("the ITS refused a remapping");
    }
  }

 private:
  Gic& gic_;
};

template <typename Cache>
struct Baseline : Cache {
  Baseline(Gic& gic, const Shape& shape) : Cache(*gic.sink) {
    for (uint32_t device = 0; device < shape.devices; ++device) {
      for (uint32_t event = 0; event < shape.events; ++event)
        this->Map(device, event, shape.LpiOf(device, event));
    }
  }
};

}  // namespace kvmcore::bench
