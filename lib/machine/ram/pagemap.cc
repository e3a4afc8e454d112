#include "machine/ram/pagemap.h"

#include <fcntl.h>

#include <array>

#include "base/bits.h"
#include "base/file.h"

namespace kvmcore {
namespace {

bool IsOwnPage(uint64_t entry) {
  const bool is_present = HasBit(entry, 63);
  const bool is_swapped = HasBit(entry, 62);
  const bool is_the_files = HasBit(entry, 61);
  return (is_present || is_swapped) && !is_the_files;
}

}  // namespace

Pagemap::Pagemap() : file_(open(kPath, O_RDONLY | O_CLOEXEC)) {}

FrameMask Pagemap::Touched(const HostMemory& host, const Window& window) const {
  // The file has an entry for each of the host's pages, which may be several frames.
  const uint64_t page_size = HostPageSize();
  std::array<uint64_t, kWindowSize / kFrameSize> room;
  const std::span<uint64_t> entries = std::span(room).first(kWindowSize / page_size);
  const uint64_t first_page = (host.range().start + window.offset).value() / page_size;
  const absl::Status read =
      ReadAll(file_.get(), kPath, first_page * sizeof(uint64_t), std::as_writable_bytes(entries));
  if (!read.ok()) return window.frames;

  FrameMask touched;
  for (size_t frame = 0; frame < touched.size(); ++frame) {
    touched[frame] = IsOwnPage(entries[frame * kFrameSize / page_size]);
  }
  return touched & window.frames;
}

}  // namespace kvmcore
