// What a `Machine` is made of. Plain data.
#pragma once

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "kvmcore/base/cpu_modifier.h"
#include "kvmcore/base/units.h"
#include "kvmcore/cache/cache.h"
#include "kvmcore/devices/config.h"
#include "kvmcore/devices/uart.h"
#include "kvmcore/devices/virtio.h"
#include "kvmcore/memory/host_memory.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {

// The bounds of `vcpus`, `memory` and `memory_limit`, with `kMaxMemory`.
inline constexpr uint32_t kMaxVcpus = 255;
inline constexpr uint64_t kMinMemory = 2_MiB;
inline constexpr uint64_t kMinMemoryLimit = 16_MiB;

// Whose ITS translates an arm64 guest's MSIs.
enum class ItsKind : uint8_t { kKernel, kUser };

// Only `kernel` is needed. Sizes are in bytes.
struct MachineConfig {
  // For x86-64 a bzImage, or an ELF file with a PVH or 64-bit entry; for arm64 an Image. It may be
  // inside gzip, zstd or the EFI zboot wrapper.
  std::filesystem::path kernel = {};
  std::filesystem::path initrd = {};  // Empty for none.
  // The whole kernel command line. The default gives a serial console, ends the run on a panic and
  // makes the first disk, if there is one, the root. On x86-64, devices on MMIO are added to it.
  std::optional<std::string> cmdline = {};

  uint32_t vcpus = 1;
  uint64_t memory = 512_MiB;                        // Rounded up to whole pages.
  PageSize page_size = PageSize::kTransparentHuge;  // A pager chooses for itself.

  // Keeps the host memory behind the guest's within this, by evicting pages to swap. Needs
  // userfaultfd.
  std::optional<uint64_t> memory_limit = {};
  std::filesystem::path swap_directory = "/var/tmp";
  std::shared_ptr<PageStore> swap = {};  // Takes the place of a file in `swap_directory`.
  // Lets an x86 guest run other tasks while one waits for an evicted page.
  bool async_page_faults = true;

  ItsKind its = ItsKind::kKernel;  // x86-64 refuses any other.

  // The guest's first serial port. Its functions may call any `Machine` method but `Start`, `Wait`
  // and `Save`.
  SerialPeer console = {};

  bool keyboard = false;  // For `Machine::SendCtrlAltDel`. Only x86-64 has one.

  // Virtio devices, which the guest finds in this order: up to 31 on PCI. MMIO has room for 18
  // on x86-64, and 32 on arm64.
  std::vector<DiskConfig> disks = {};
  std::vector<NetworkConfig> networks = {};
  std::optional<VsockConfig> vsock = {};
  bool entropy = false;
  std::optional<BalloonConfig> balloon = {};
  std::optional<HotplugConfig> hotplug = {};
  std::vector<std::shared_ptr<VirtioDevice>> devices = {};  // Each serves one machine.
  // By default PCI, unless the command line has pci=off.
  std::optional<Transport> transport = {};
  // Hears, on a device's thread, why the device has stopped until the guest resets it.
  std::function<void(const absl::Status&)> on_device_failure = {};

  // Makes vCPU threads leave the guest. No handler is installed, and the signal goes to those
  // threads only; choose one that is not also sent to the process as a whole.
  int kick_signal = SIGRTMIN;

  // A KVM without VMX or SVM behind it emulates guest kernels too slowly for stock Linux to boot,
  // so Linux is refused there unless this is set.
  bool allow_software_kvm = false;

  // From the first instruction, and not only from the first snapshot, so that even that one can be
  // a plain diff of exactly what was written. It costs the guest its huge pages.
  bool track_dirty_pages = false;

  // Hears, on any thread, of trouble that does not end the run: a disk's failure, thrashing, or a
  // restore on smaller pages or without its cache. A resource-exhausted error says that the host
  // had no room for a disk's write, and that the guest is paused. `Resume` tries the write again.
  std::function<void(const absl::Status&)> on_warning = {};
  // Called first on each vCPU's and each device's thread, to pin or confine it. An error stops the
  // machine.
  std::function<absl::Status()> on_thread_start = {};

  // The page cache that a restore maps its memory from, and that a save fills if there is room.
  // What it holds outlasts the process. `CacheOptions()` is the user's own, as `vmm` has it.
  std::optional<CacheOptions> cache = {};

  // A guest that boots is told only of the CPU features that are in each of these, so that it can
  // move to those hosts. Each is a `HostReport::cpu_baseline`. Only x86-64 takes any.
  std::vector<std::string> cpu_baselines = {};
  // These follow the baselines. A feature that the host lacks, or that no snapshot holds, stays
  // off.
  std::vector<CpuModifier> cpu_modifiers = {};
  bool smt = false;  // Makes each pair of vCPUs one core. Only on x86-64.

  RateLimit entropy_limit = {};
  std::vector<PmemConfig> pmem = {};
  // Gives the JSON that a card's `MetadataService` serves, on that card's thread. It is never
  // saved.
  std::function<std::string()> metadata = {};
  // Called when a guest that has booted here first writes 123 to 0xc0000000, or on arm64
  // 0x40000000.
  std::function<void()> on_boot_timer = {};
};

}  // namespace kvmcore
