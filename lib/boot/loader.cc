#include "boot/loader.h"

#include <algorithm>

#include "base/bits.h"
#include "base/status.h"
#include "boot/unpack.h"
#include "kvmcore/base/units.h"

namespace kvmcore {
namespace {

// `needed` is where memory would have to end.
absl::Status DoesNotFit(const InputFile& file, GuestAddress needed, const BootRoom& room) {
  const std::string size = FormatSize(AlignUp(std::min(needed - room.base, 1_TiB), 1_MiB));
  if (needed <= room.ceiling) {
    return ResourceExhausted("{} does not fit: give the guest at least {} of memory", file.name(),
                             size);
  }
  return ResourceExhausted("{} does not fit: it would reach past {}, the limit for booting",
                           file.name(), FormatSize(room.ceiling - room.base));
}

absl::Status CheckCmdline(std::string_view cmdline, const KernelImage& image) {
  const size_t limit = CmdlineLimit(image);
  if (cmdline.size() > limit) {
    return InvalidArgument("the command line has {} bytes, but this kernel takes at most {}",
                           cmdline.size(), limit);
  }
  if (cmdline.find('\0') != std::string_view::npos) {
    return InvalidArgument("the command line holds a NUL byte, which would cut it short");
  }
  return absl::OkStatus();
}

// Returns the end of the highest segment.
absl::StatusOr<GuestAddress> CheckPlacement(const InputFile& file, const KernelImage& image,
                                            const BootRoom& room) {
  GuestAddress end = room.start;
  for (const KernelImage::Segment& segment : image.segments) {
    const GuestRange wanted = segment.memory;
    if (wanted.start < room.start || wanted.end() < wanted.start) {
      return InvalidArgument("{} asks to be loaded at {}, but a kernel must lie above {}",
                             file.name(), wanted, room.start);
    }
    end = std::max(end, wanted.end());
  }
  if (end > room.end) return DoesNotFit(file, end, room);
  return end;
}

absl::Status CopyIn(const InputFile& file, uint64_t offset, GuestRange to, GuestMemory& memory) {
  constexpr uint64_t kPinSize = 4_MiB;
  for (uint64_t done = 0; done < to.size; done += kPinSize) {
    const GuestRange part = {to.start + done, std::min(kPinSize, to.size - done)};
    ASSIGN_OR_RETURN(const Pin pin, memory.PinRange(part, Access::kWrite));
    for (const iovec& buffer : pin.buffers()) {
      RETURN_IF_ERROR(
          file.Read(offset, {static_cast<std::byte*>(buffer.iov_base), buffer.iov_len}));
      offset += buffer.iov_len;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<GuestRange> LoadInitrd(const std::filesystem::path& path, const BootRoom& room,
                                      GuestMemory& memory) {
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("initrd", path));
  const GuestAddress needed(AlignUp(room.start.value(), kFrameSize) + file.size());
  const uint64_t top = AlignDown(std::min(room.end, room.ceiling).value(), kFrameSize);
  if (needed.value() > top) return DoesNotFit(file, needed, room);
  const GuestRange range = {GuestAddress(AlignDown(top - file.size(), kFrameSize)), file.size()};
  RETURN_IF_ERROR(CopyIn(file, 0, range, memory));
  return range;
}

}  // namespace

size_t CmdlineLimit(const KernelImage& image) {
  constexpr size_t kWhateverItClaims = 64_KiB - 1;
  return std::min(image.max_cmdline_length, kWhateverItClaims);
}

absl::StatusOr<LoadedKernel> LoadKernel(const BootSource& source, Architecture host,
                                        GuestMemory& memory, const BootRoom& room) {
  ASSIGN_OR_RETURN(InputFile packed, InputFile::Open("kernel", source.kernel));
  ASSIGN_OR_RETURN(const InputFile file, UnpackKernel(std::move(packed)));
  LoadedKernel loaded;
  ASSIGN_OR_RETURN(loaded.image, ParseKernel(file, host));
  if (loaded.image.protocol == BootProtocol::kArm64) {
    loaded.image.entry = room.start + loaded.image.entry.value();
    loaded.image.segments[0].memory.start = loaded.image.entry;
  }
  RETURN_IF_ERROR(CheckCmdline(source.cmdline, loaded.image));
  ASSIGN_OR_RETURN(const GuestAddress kernel_end, CheckPlacement(file, loaded.image, room));
  if (!source.initrd.empty()) {
    const GuestAddress ceiling = std::min(room.ceiling, loaded.image.initrd_ceiling);
    const BootRoom above_the_kernel = {
        .start = kernel_end, .end = room.end, .ceiling = ceiling, .base = room.base};
    ASSIGN_OR_RETURN(loaded.initrd, LoadInitrd(source.initrd, above_the_kernel, memory));
  }
  for (const KernelImage::Segment& segment : loaded.image.segments) {
    RETURN_IF_ERROR(
        CopyIn(file, segment.file_offset, {segment.memory.start, segment.file_size}, memory));
  }
  return loaded;
}

}  // namespace kvmcore
