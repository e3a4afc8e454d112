// The ITS alone, in an emulator that has its own CPUs and RAM and no KVM.
#include <kvmcore/its/its.h>
#include <kvmcore/its/redistributors.h>

#include <array>
#include <iostream>

namespace {

using kvmcore::GuestAddress;

constexpr GuestAddress kItsFrame(0x0808'0000);
constexpr uint64_t kValid = uint64_t{1} << 63;

alignas(0x10000) std::array<uint64_t, 0x10000> ram;  // The emulator's 512 KiB.

// What the guest's driver would do. The emulator only passes on its accesses to the ITS's frame,
// and its setting of GICR_CTLR.EnableLPIs.
absl::Status PlayGuest(kvmcore::Its& its, kvmcore::Redistributors& redistributors) {
  const auto store = [&](uint64_t offset, uint64_t value) {
    its.Write(offset, std::as_bytes(std::span(&value, 1)));
  };
  ram[0x10000 / 8] = 0xa1;  // The property table enables LPI 8192.
  const std::array<uint64_t, 12> commands = {
      0x09,
      0,
      kValid | 1 << 16,
      0,  // MAPC: collection 0 is CPU 1
      0x08 | uint64_t{7} << 32,
      0,
      kValid | 0x50000,
      0,  // MAPD: device 7
      0x0a | uint64_t{7} << 32,
      uint64_t{8192} << 32 | 1,
      0,
      0,  // MAPTI: its event 1 is LPI 8192
  };
  std::ranges::copy(commands, ram.begin());
  store(0x080, kValid);            // GITS_CBASER
  store(0x100, kValid | 0x30000);  // GITS_BASER0
  store(0x108, kValid | 0x40000);  // GITS_BASER1
  store(0x000, 1);                 // GITS_CTLR
  store(0x088, sizeof(commands));  // GITS_CWRITER
  return redistributors.EnableLpis(/*target=*/1, /*propbaser=*/0x10000 | 15, /*pendbaser=*/0x20000);
}

absl::Status Emulate() {
  kvmcore::GuestMemory memory;
  const auto slot = memory.Create(
      GuestAddress(0), kvmcore::HostMemory::Borrow(std::as_writable_bytes(std::span(ram))));
  if (!slot.ok()) return slot.status();
  const auto redistributors = kvmcore::Redistributors::Create(memory, 2);
  if (!redistributors.ok()) return redistributors.status();
  const auto group = kvmcore::ItsGroup::Create(memory, **redistributors, std::array{kItsFrame});
  if (!group.ok()) return group.status();
  if (absl::Status status = PlayGuest((*group)->its(0), **redistributors); !status.ok())
    return status;

  // A device rings the doorbell, from any thread, and CPU 1 reads ICC_IAR1_EL1.
  (*group)->Signal(
      {.address = kItsFrame + kvmcore::Its::kDoorbellOffset, .data = 1, .device_id = 7});
  constexpr uint32_t kSpurious = 1023;
  std::cout << "CPU 1 takes interrupt " << (*redistributors)->Acknowledge(1).value_or(kSpurious)
            << '\n';
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Emulate();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
