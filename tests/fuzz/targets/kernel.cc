// Unpacks a kernel file, and loads it for each architecture between two pages that must not change.
#include "boot/loader.h"
#include "boot/unpack.h"
#include "fuzz/targets.h"
#include "support/files.h"
#include "support/memory.h"

namespace kvmcore::fuzz {

uint64_t FuzzKernel(Input input) {
  static const ScratchDirectory files(kMemoryDirectory);
  absl::StatusOr<InputFile> file = InputFile::Open("kernel", files.Write("kernel", input.Bytes()));
  if (file.ok()) file = UnpackKernel(*std::move(file), 1_MiB);
  if (!file.ok()) return 0;
  const std::string path = fmt::format("/proc/self/fd/{}", file->fd());
  // The loader would unpack what is packed twice, to a limit that takes seconds to reach.
  const auto again = UnpackKernel(Must(InputFile::Open("kernel", path)), 1_MiB);
  if (!again.ok() || again->name().starts_with("the unpacked")) return 0;

  uint64_t loaded = 0;
  for (const Architecture host : {Architecture::kAmd64, Architecture::kArm64}) {
    const BootRoom room = {GuestAddress(1_MiB), GuestAddress(32_MiB), GuestAddress(3_GiB)};
    GuestMemory memory;
    Must(memory.Create(GuestAddress(0), Pages(33_MiB / kFrameSize)));
    const auto kernel = LoadKernel({path, path, "quiet"}, host, memory, room);
    Require(Peek(memory, room.start - 8) == 0 && Peek(memory, room.end) == 0);
    if (!kernel.ok()) continue;
    for (const KernelImage::Segment& segment : kernel->image.segments) {
      Require(segment.memory.start >= room.start && segment.memory.end() <= kernel->initrd.start);
    }
    Require(kernel->initrd.end() <= room.end);
    ++loaded;
  }
  return loaded;
}

}  // namespace kvmcore::fuzz
