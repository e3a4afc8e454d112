#include "arch/arm64/vgic.h"

#include "arch/arm64/layout.h"
#include "base/ioctl.h"
#include "kvm/uapi.h"

namespace kvmcore::arm64 {

absl::StatusOr<VgicDevice> VgicDevice::Create(const Vm& vm, uint32_t type) {
  kvm_create_device device = {type, 0, 0};
  const absl::Status status = IOCTL(vm.fd(), KVM_CREATE_DEVICE, &device).status();
  if (!status.ok()) return WithCure(status, "use a host that has a GICv3 or later");
  return VgicDevice(Fd(static_cast<int>(device.fd)));
}

absl::StatusOr<VgicDevice> VgicDevice::CreateGic(const Vm& vm) {
  ASSIGN_OR_RETURN(VgicDevice gic, Create(vm, KVM_DEV_TYPE_ARM_VGIC_V3));
  RETURN_IF_ERROR(
      gic.Set(KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_DIST, kDistributor.start.value()));
  RETURN_IF_ERROR(
      gic.Set(KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_V3_ADDR_TYPE_REDIST, kRedistributors.value()));
  RETURN_IF_ERROR(gic.Set(KVM_DEV_ARM_VGIC_GRP_NR_IRQS, 0, kFirstSpi + kSpiCount));
  RETURN_IF_ERROR(gic.Set(KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT));
  return gic;
}

absl::StatusOr<VgicDevice> VgicDevice::CreateIts(const Vm& vm, GuestAddress frame) {
  ASSIGN_OR_RETURN(VgicDevice its, Create(vm, KVM_DEV_TYPE_ARM_VGIC_ITS));
  RETURN_IF_ERROR(its.Set(KVM_DEV_ARM_VGIC_GRP_ADDR, KVM_VGIC_ITS_ADDR_TYPE, frame.value()));
  RETURN_IF_ERROR(its.Set(KVM_DEV_ARM_VGIC_GRP_CTRL, KVM_DEV_ARM_VGIC_CTRL_INIT));
  return its;
}

// The host is little-endian, so a 32-bit value is the start of a 64-bit one.
absl::StatusOr<uint64_t> VgicDevice::Get(uint32_t group, uint64_t attribute) const {
  uint64_t value = 0;
  const kvm_device_attr request = {
      .flags = 0, .group = group, .attr = attribute, .addr = AddressOf(&value).value()};
  const absl::Status status = IOCTL(fd_.get(), KVM_GET_DEVICE_ATTR, &request).status();
  if (status.ok()) return value;
  return WithContext(fmt::format("GIC attribute {}/{:#x}", group, attribute), status);
}

absl::Status VgicDevice::Set(uint32_t group, uint64_t attribute, uint64_t value) const {
  const kvm_device_attr request = {
      .flags = 0, .group = group, .attr = attribute, .addr = AddressOf(&value).value()};
  absl::Status status = IOCTL(fd_.get(), KVM_SET_DEVICE_ATTR, &request).status();
  if (status.ok()) return status;
  return WithContext(fmt::format("GIC attribute {}/{:#x}", group, attribute), status);
}

uint64_t OfVcpu(uint32_t vcpu, uint32_t offset) {
  return uint64_t{AffinityOf(vcpu)} << KVM_DEV_ARM_VGIC_V3_MPIDR_SHIFT | offset;
}

}  // namespace kvmcore::arm64
