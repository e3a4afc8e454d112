// What the machine has beside its vCPUs: KVM's GIC, one of the two ITSes, and the clock.
#pragma once

#include <optional>

#include "arch/arch.h"
#include "arch/arm64/its_bridge.h"
#include "devices/pl031.h"
#include "kvmcore/its/its.h"

namespace kvmcore::arm64 {

// As a `BusDevice`, it is our ITS's frame.
class VirtChipset final : public arch::Chipset, public BusDevice {
 public:
  // After every vCPU has been created.
  static absl::StatusOr<std::unique_ptr<VirtChipset>> Create(const Vm& vm,
                                                             const arch::BoardConfig& config);

  Pl031& clock() { return clock_; }

  // These three need `user_its`.
  void Signal(const Msi& msi) { group_->Signal(msi); }
  void Read(uint64_t offset, std::span<std::byte> data) override { its().Read(offset, data); }
  void Write(uint64_t offset, std::span<const std::byte> data) override {
    its().Write(offset, data);
  }

  std::optional<ItsStats> its_stats() override {
    return group_ ? std::optional(its().stats()) : std::nullopt;
  }
  uint64_t its_pauses() const override { return bridge_ ? bridge_->pauses() : 0; }
  absl::Status SendCtrlAltDel() override;
  bool ResetIsWarm(arch::Vcpus vcpus) const override;
  absl::StatusOr<arch::BoardState> Save(const Kvm& kvm, arch::Vcpus vcpus) override;
  absl::Status CheckCpu(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) override;
  absl::Status Restore(const Kvm& kvm, arch::Vcpus vcpus, const arch::BoardState& state) override;

 private:
  explicit VirtChipset(VgicDevice gic) : gic_(std::move(gic)) {}

  Its& its() { return group_->its(0); }

  const VgicDevice gic_;
  std::optional<VgicDevice> kernel_its_;  // Or else the next two.
  std::unique_ptr<ItsBridge> bridge_;
  std::unique_ptr<ItsGroup> group_;
  Pl031 clock_;
};

}  // namespace kvmcore::arm64
