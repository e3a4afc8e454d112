// A whole VMM made from kvmcore's parts, without `Machine`: one vCPU, one slot and a UART.
#include <kvmcore/arch/x86_64/cpu.h>
#include <kvmcore/devices/uart.h>
#include <kvmcore/kvm/vm.h>

#include <iostream>
#include <string_view>

namespace {

using namespace kvmcore::literals;  // NOLINT(google-build-using-namespace)
using std::literals::operator""sv;

constexpr kvmcore::GuestAddress kEntry(0x1000);
constexpr std::string_view kGuest =
    "\xbe\x11\x10\x00\x00"  // mov $message, %esi
    "\xb9\x14\x00\x00\x00"  // mov $20, %ecx
    "\x66\xba\xf8\x03"      // mov $0x3f8, %dx
    "\xf3\x6e"              // rep outsb
    "\xf4"                  // hlt
    "Hello from a guest!\n"sv;

absl::Status RunUntilHalt(kvmcore::Vcpu& vcpu, const kvmcore::Bus& ports) {
  while (true) {
    const absl::StatusOr<kvmcore::VcpuExit> exit = vcpu.Run();
    if (!exit.ok()) return exit.status();
    const auto* event = std::get_if<kvmcore::VcpuEvent>(&*exit);
    if (const auto* io = std::get_if<kvmcore::PortExit>(&*exit)) {
      for (size_t i = 0; i < io->data.size(); i += io->width) {
        ports.Access(io->port, io->is_write, io->data.subspan(i, io->width));
      }
    } else if (event && *event == kvmcore::VcpuEvent::kHalt) {
      return absl::OkStatus();
    } else if (!event || *event != kvmcore::VcpuEvent::kInterrupted) {
      return absl::InternalError("the guest went astray");
    }
  }
}

absl::Status RunGuest() {
  const auto ram = kvmcore::HostMemory::Anonymous(64_KiB);
  if (!ram.ok()) return ram.status();
  kvmcore::GuestMemory memory;
  absl::Status status = memory.Create(kvmcore::GuestAddress(0), *ram).status();
  status.Update(memory.Write(kEntry, std::as_bytes(std::span(kGuest))));

  const auto uart =
      kvmcore::Uart::Create({.on_output = [](std::string_view text) { std::cout << text; }});
  kvmcore::Bus ports;
  status.Update(ports.Add(0x3f8, kvmcore::Uart::kWindowSize, *uart));
  if (!status.ok()) return status;

  const auto kvm = kvmcore::Kvm::Open();
  if (!kvm.ok()) return kvm.status();
  const auto vm = kvmcore::Vm::Create(*kvm, memory);
  if (!vm.ok()) return vm.status();
  const auto vcpu = (*vm)->CreateVcpu(0);
  if (!vcpu.ok()) return vcpu.status();
  status = kvmcore::x86_64::EnterProtectedMode(**vcpu, kEntry);
  return status.ok() ? RunUntilHalt(**vcpu, ports) : status;
}

}  // namespace

int main() {
  const absl::Status status = RunGuest();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
