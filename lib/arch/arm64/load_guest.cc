// RAM's place in the address map, and what Linux's Documentation/arch/arm64/booting.rst wants in
// it.
#include <algorithm>

#include "arch/arch.h"
#include "arch/arm64/device_tree.h"
#include "arch/arm64/layout.h"
#include "base/status.h"

namespace kvmcore::arch {

using namespace arm64;  // NOLINT(google-build-using-namespace)

std::vector<GuestRange> RamRanges(uint64_t size) { return {{kRam, size}}; }

virtio::MmioPlace GenerationIdPlace() { return {kGenerationId, kGenerationIdSpi}; }

size_t MaxMmioDevices() { return kSpiCount - kFirstVirtioSpi; }

virtio::MmioPlace MmioPlaceOf(size_t index) {
  return {kVirtioMmio + index * 64_KiB, static_cast<uint32_t>(kFirstVirtioSpi + index)};
}

absl::StatusOr<LoadedKernel> LoadGuest(const BootSource& source, const Platform& platform,
                                       GuestMemory& memory) {
  // The initrd shares a window of 32 GiB with the kernel. The tree goes above both, where guests
  // other than Linux expect it.
  const GuestAddress base = kRam - kMaxDeviceTreeSize;
  const BootRoom room = {.start = kRam,
                         .end = base + std::min(platform.ram_size, 32_GiB),
                         .ceiling = base + 32_GiB,
                         .base = base};
  ASSIGN_OR_RETURN(LoadedKernel kernel, LoadKernel(source, Architecture::kArm64, memory, room));
  ASSIGN_OR_RETURN(const std::string tree,
                   BuildDeviceTree(platform, source.cmdline, kernel.initrd));
  kernel.boot_info = room.end;
  RETURN_IF_ERROR(memory.Write(kernel.boot_info, std::as_bytes(std::span(tree))));
  return kernel;
}

}  // namespace kvmcore::arch
