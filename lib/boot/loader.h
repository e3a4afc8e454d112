// Puts a kernel and its initrd into guest memory.
#pragma once

#include <filesystem>
#include <string_view>

#include <absl/status/statusor.h>

#include "boot/kernel_image.h"
#include "kvmcore/memory/guest_memory.h"

namespace kvmcore {

struct BootSource {
  std::filesystem::path kernel;
  std::filesystem::path initrd;  // Empty for none.
  std::string cmdline;
};

// Zeroed RAM to boot from.
struct BootRoom {
  GuestAddress start;
  GuestAddress end;
  GuestAddress ceiling;    // The furthest that more memory could take `end`.
  GuestAddress base = {};  // Where `end` would be with no memory at all.
};

struct LoadedKernel {
  KernelImage image;
  GuestRange initrd;       // Empty for none.
  GuestAddress boot_info;  // What the kernel is handed. For the architecture to fill in.
};

// The longest command line that this kernel can be given.
size_t CmdlineLimit(const KernelImage& image);

// Loads both into `room`: the kernel where it asks to be, or else at the start, and the initrd as
// high as it may go. Checks that the kernel will take the command line.
absl::StatusOr<LoadedKernel> LoadKernel(const BootSource& source, Architecture host,
                                        GuestMemory& memory, const BootRoom& room);

}  // namespace kvmcore
