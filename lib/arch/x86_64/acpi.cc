// Section numbers are those of ACPI 6.5.
#include "arch/x86_64/acpi.h"

#include <string_view>

#include <fmt/core.h>

#include "arch/x86_64/aml.h"
#include "arch/x86_64/layout.h"
#include "base/bits.h"
#include "devices/i8042.h"

namespace kvmcore::x86_64 {
namespace {

using aml::Checksum;
using aml::LittleEndian;

constexpr std::string_view kOemId = "KVMCOR";
constexpr size_t kHeaderSize = 36;
constexpr size_t kRsdpSize = 36;

// 5.2.6
std::string Table(std::string_view signature, uint8_t revision, const std::string& body) {
  std::string table = std::string(signature) + LittleEndian(kHeaderSize + body.size(), 4) +
                      LittleEndian(revision, 1) + '\0' + std::string(kOemId) + "KVMCORE " +
                      LittleEndian(1, 4) + "KVMC" + LittleEndian(1, 4) + body;
  table[9] = Checksum(table);
  return table;
}

// 5.2.5.3
std::string Rsdp(GuestAddress xsdt) {
  constexpr char kRevision = 2;
  std::string rsdp = "RSD PTR " + LittleEndian(0, 1) + std::string(kOemId) + kRevision +
                     LittleEndian(0, 4) + LittleEndian(kRsdpSize, 4) +
                     LittleEndian(xsdt.value(), 8) + LittleEndian(0, 4);
  rsdp[8] = Checksum(rsdp.substr(0, 20));
  rsdp[32] = Checksum(rsdp);
  return rsdp;
}

// 5.2.3.2: a Generic Address Structure for one byte in the I/O space.
std::string PortRegister(uint16_t port) { return std::string{1, 8, 0, 1} + LittleEndian(port, 8); }

// 5.2.9
std::string Fadt(GuestAddress dsdt) {
  constexpr uint16_t kNoVga = 1 << 2;
  constexpr uint16_t kNoCmosClock = 1 << 5;
  constexpr uint32_t kNoFixedButtons = 1 << 4 | 1 << 5;
  constexpr uint32_t kResetRegisterSupported = 1 << 10;
  constexpr uint32_t kHardwareReduced = 1 << 20;

  std::string body(276 - kHeaderSize, '\0');
  const auto set = [&](size_t offset, const std::string& field) {
    body.replace(offset - kHeaderSize, field.size(), field);
  };
  set(109, LittleEndian(kNoVga | kNoCmosClock, 2));  // IAPC_BOOT_ARCH
  set(112, LittleEndian(kNoFixedButtons | kResetRegisterSupported | kHardwareReduced, 4));
  set(116, PortRegister(kResetPort) + LittleEndian(kResetValue, 1));
  set(131, LittleEndian(5, 1));             // FADT Minor Version
  set(140, LittleEndian(dsdt.value(), 8));  // X_DSDT
  set(244, PortRegister(kSleepPort));       // SLEEP_CONTROL_REG
  set(256, PortRegister(kSleepPort));       // SLEEP_STATUS_REG
  return Table("FACP", 6, body);
}

// 5.2.12
std::string Madt(uint32_t vcpus) {
  std::string body = LittleEndian(kLocalApic.value(), 4) + LittleEndian(0, 4);
  for (uint32_t id = 0; id < vcpus; ++id) {
    // Processor Local APIC: its processor's UID, its APIC id, enabled.
    body += std::string{0, 8} + LittleEndian(id, 1) + LittleEndian(id, 1) + LittleEndian(1, 4);
  }
  // I/O APIC number 0, whose inputs begin at interrupt 0.
  body += std::string{1, 12, 0, 0} + LittleEndian(kIoApic.value(), 4) + LittleEndian(0, 4);
  return Table("APIC", 6, body);
}

// PCI Firmware 3.2, 4.1.2: the configuration space of segment 0, from bus 0 to bus 0.
std::string Mcfg() {
  return Table("MCFG", 1,
               LittleEndian(0, 8) + LittleEndian(kPciEcam.value(), 8) + LittleEndian(0, 8));
}

// 5.2.11.1
std::string Dsdt(const arch::Platform& platform) {
  const auto identity = [](std::string_view hid, uint32_t uid) {
    return aml::Name("_HID", aml::String(hid)) + aml::Name("_UID", aml::Integer(uid));
  };
  aml::Term devices;
  const auto add = [&](std::string_view name, const aml::Term& who, const aml::Term& resources) {
    devices += aml::Device(name, who + aml::Name("_CRS", aml::ResourceTemplate(resources)));
  };
  add("COM1", identity("PNP0501", 0),
      aml::IoPorts(kUartPort, Uart::kWindowSize) + aml::EdgeInterrupt(kUartIrq));
  if (platform.keyboard) {
    add("KBD0", identity("PNP0303", 0),
        aml::IoPorts(kKeyboardPort, 1) + aml::IoPorts(kKeyboardPort + I8042::kCommandOffset, 1) +
            aml::EdgeInterrupt(kKeyboardIrq));
  }
  add("PEVT", identity("QEMU0001", 0), aml::IoPorts(kPanicPort, 1));
  add("PCI0", identity("PNP0A03", 0),
      aml::BusWindow(0, 1) + aml::MemoryWindow(kPciMemory.start.value(), kPciMemory.size));
  // Microsoft's "Virtual Machine Generation ID", and a Generic Event Device (5.6.9) to announce it.
  devices += aml::Device(
      "VGEN",
      identity("KVMC0001", 0) + aml::Name("_CID", aml::String("VM_Gen_Counter")) +
          aml::Name("ADDR", aml::Package({aml::Integer(kGenerationId.value()), aml::Integer(0)})));
  add("GED0", identity("ACPI0013", 0) + aml::Method("_EVT", 1, aml::Notify("VGEN", 0x80)),
      aml::EdgeInterrupt(kGenerationIdIrq));
  // Linux uses the MCFG's range only if the motherboard reserves it.
  add("ECAM", identity("PNP0C02", 0), aml::Memory(kPciEcam.value(), pci::RootBus::kEcamSize));
  for (size_t i = 0; i < platform.mmio_devices; ++i) {
    const virtio::MmioPlace place = arch::MmioPlaceOf(i);
    add(fmt::format("V{:03X}", i), identity("LNRO0005", i),
        aml::Memory(place.base.value(), virtio::MmioPlace::kWindowSize) +
            aml::EdgeInterrupt(place.irq));
  }
  for (uint32_t id = 0; id < platform.vcpus; ++id) {
    devices += aml::Device(fmt::format("C{:03X}", id), identity("ACPI0007", id));
  }
  const aml::Term soft_off = aml::Package({aml::Integer(kSleepTypeSoftOff), aml::Integer(0)});
  return Table("DSDT", 2, aml::Name("_S5_", soft_off) + aml::Scope("_SB_", devices));
}

}  // namespace

std::string BuildAcpiTables(const arch::Platform& platform) {
  std::string tables(kRsdpSize, '\0');
  const auto place = [&](const std::string& table) {
    tables.resize(AlignUp(tables.size(), 16));
    const GuestAddress address = kAcpiTables.start + tables.size();
    tables += table;
    return address;
  };
  std::string entries;
  for (const std::string& table : {Fadt(place(Dsdt(platform))), Madt(platform.vcpus), Mcfg()}) {
    entries += LittleEndian(place(table).value(), 8);
  }
  const GuestAddress xsdt = place(Table("XSDT", 1, entries));
  return tables.replace(0, kRsdpSize, Rsdp(xsdt));
}

}  // namespace kvmcore::x86_64
