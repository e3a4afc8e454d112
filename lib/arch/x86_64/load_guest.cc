// RAM's place in the address map, and the structures that each boot protocol leaves in it.
#include <asm/bootparam.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "arch/arch.h"
#include "arch/x86_64/acpi.h"
#include "arch/x86_64/entry.h"
#include "arch/x86_64/layout.h"
#include "arch/x86_64/mp_table.h"
#include "arch/x86_64/reset_vector.h"
#include "base/bits.h"
#include "base/status.h"
#include "boot/cmdline.h"

namespace kvmcore::x86_64 {
namespace {

// Xen's hvm_memmap_table_entry. An E820 entry is its first three fields.
struct MemoryMapEntry {
  enum Type : uint32_t { kRam = 1, kReserved = 2 };  // NOLINT(performance-enum-size)

  uint64_t address = 0;
  uint64_t size = 0;
  Type type = kReserved;
  uint32_t reserved = 0;
};

std::vector<MemoryMapEntry> MemoryMap(uint64_t ram_size) {
  std::vector<MemoryMapEntry> map = {
      {0, kLegacyArea.start.value(), MemoryMapEntry::kRam},
      {kLegacyArea.start.value(), kLegacyArea.size, MemoryMapEntry::kReserved},
  };
  for (const GuestRange& ram : arch::RamRanges(ram_size)) {
    const GuestAddress start = std::max(ram.start, kLegacyArea.end());
    map.push_back({start.value(), ram.end() - start, MemoryMapEntry::kRam});
  }
  return map;
}

absl::Status WriteBootParams(const LoadedKernel& kernel, const std::vector<MemoryMapEntry>& map,
                             GuestMemory& memory) {
  constexpr uint8_t kUnregisteredLoader = 0xff;
  boot_params params{};
  std::ranges::copy(kernel.image.setup_header, &WritableBytesOf(params)[kSetupHeaderOffset]);
  params.hdr.boot_flag = 0xaa55;
  std::memcpy(&params.hdr.header, "HdrS", sizeof(params.hdr.header));
  params.hdr.type_of_loader = kUnregisteredLoader;
  params.hdr.cmd_line_ptr = kCmdline.value();
  params.hdr.ramdisk_image = kernel.initrd.start.value();
  params.hdr.ramdisk_size = kernel.initrd.size;
  params.acpi_rsdp_addr = kAcpiTables.start.value();
  for (const MemoryMapEntry& entry : map) {
    params.e820_table[params.e820_entries++] = {entry.address, entry.size, entry.type};
  }
  return memory.Write(kBootInfo, BytesOf(params));
}

// Xen's hvm_start_info, version 1, followed by what it points to.
struct PvhStartInfo {
  uint32_t magic = 0x336ec578;
  uint32_t version = 1;
  uint32_t flags = 0;
  uint32_t nr_modules = 0;
  uint64_t modlist_paddr = kBootInfo.value() + offsetof(PvhStartInfo, initrd);
  uint64_t cmdline_paddr = kCmdline.value();
  uint64_t rsdp_paddr = kAcpiTables.start.value();
  uint64_t memmap_paddr = kBootInfo.value() + sizeof(PvhStartInfo);
  uint32_t memmap_entries = 0;
  uint32_t reserved = 0;
  std::array<uint64_t, 4> initrd{};  // hvm_modlist_entry: address, size, command line, reserved.
};

absl::Status WriteStartInfo(const LoadedKernel& kernel, const std::vector<MemoryMapEntry>& map,
                            GuestMemory& memory) {
  const PvhStartInfo info = {
      .nr_modules = kernel.initrd.size != 0 ? 1U : 0U,
      .memmap_entries = static_cast<uint32_t>(map.size()),
      .initrd = {kernel.initrd.start.value(), kernel.initrd.size},
  };
  RETURN_IF_ERROR(memory.Write(kBootInfo, BytesOf(info)));
  return memory.Write(GuestAddress(info.memmap_paddr), std::as_bytes(std::span(map)));
}

absl::Status WriteFirmware(const arch::Platform& platform, GuestMemory& memory) {
  const std::string acpi = BuildAcpiTables(platform);
  RETURN_IF_ERROR(memory.Write(kAcpiTables.start, std::as_bytes(std::span(acpi))));
  const std::string mp_table = BuildMpTable(platform.vcpus);
  RETURN_IF_ERROR(memory.Write(kMpTable.start, std::as_bytes(std::span(mp_table))));
  return WriteResetVector(memory);
}

// A kernel without ACPI learns of virtio-mmio devices from its command line. One with ACPI can do
// without that, so a line that has no room for them all is no error.
std::string WithMmioDevices(std::string cmdline, size_t count, size_t limit) {
  for (size_t i = 0; i < count; ++i) {
    const virtio::MmioPlace place = arch::MmioPlaceOf(i);
    const std::string parameter = fmt::format("virtio_mmio.device=4K@{}:{}", place.base, place.irq);
    std::string longer = WithKernelParameters(cmdline, parameter);
    if (longer.size() > limit) break;
    cmdline = std::move(longer);
  }
  return cmdline;
}

// Linux leaves the 8259 alone on a hardware-reduced ACPI platform. With `noapic`, which firectl
// gives by default, it would have no interrupt controller, and panic at the first interrupt.
std::string KeepingTheIoApic(const std::string& cmdline) {
  const bool uses_acpi = std::ranges::count(KernelParameters(cmdline), "acpi=off") == 0;
  return uses_acpi ? WithoutKernelParameter(cmdline, "noapic") : cmdline;
}

}  // namespace
}  // namespace kvmcore::x86_64

namespace kvmcore::arch {

using namespace x86_64;  // NOLINT(google-build-using-namespace)

std::vector<GuestRange> RamRanges(uint64_t size) {
  const uint64_t low = std::min(size, kDeviceHole.start.value());
  std::vector<GuestRange> ranges = {{GuestAddress(0), low}};
  if (size > low) ranges.push_back({kDeviceHole.end(), size - low});
  return ranges;
}

virtio::MmioPlace GenerationIdPlace() { return {kGenerationId, kGenerationIdIrq}; }

size_t MaxMmioDevices() { return kGenerationIdIrq - kFirstVirtioIrq; }

virtio::MmioPlace MmioPlaceOf(size_t index) {
  return {kVirtioMmio + index * virtio::MmioPlace::kWindowSize,
          static_cast<uint32_t>(kFirstVirtioIrq + index)};
}

absl::StatusOr<LoadedKernel> LoadGuest(const BootSource& source, const Platform& platform,
                                       GuestMemory& memory) {
  const uint64_t ram_size = platform.ram_size;
  const BootRoom room = {kLegacyArea.end(), RamRanges(ram_size)[0].end(), kDeviceHole.start};
  ASSIGN_OR_RETURN(LoadedKernel kernel, LoadKernel(source, Architecture::kAmd64, memory, room));

  kernel.boot_info = kBootInfo;
  RETURN_IF_ERROR(WriteFirmware(platform, memory));
  const std::string cmdline = WithMmioDevices(KeepingTheIoApic(source.cmdline),
                                              platform.mmio_devices, CmdlineLimit(kernel.image));
  RETURN_IF_ERROR(memory.Write(kCmdline, std::as_bytes(std::span(cmdline))));
  if (kernel.image.protocol == BootProtocol::kPvh) {
    RETURN_IF_ERROR(WriteStartInfo(kernel, MemoryMap(ram_size), memory));
  } else {
    RETURN_IF_ERROR(WriteBootParams(kernel, MemoryMap(ram_size), memory));
    RETURN_IF_ERROR(WriteLongModeTables(memory));
  }
  return kernel;
}

}  // namespace kvmcore::arch
