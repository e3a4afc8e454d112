#include "machine/ram/pagemap.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <array>

#include "base/bits.h"
#include "base/file.h"

namespace kvmcore {
namespace {

constexpr auto kPagemapPath = "/proc/self/pagemap";

// PAGEMAP_SCAN is newer than Debian 12's headers.
struct ScanRequest {
  uint64_t size = sizeof(ScanRequest);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t regions = 0;
  uint64_t region_count = 0;
  uint64_t max_pages = 0;
  uint64_t inverted = 0;
  uint64_t all_of = 0;
  uint64_t any_of = 0;
  uint64_t reported = 0;
};
struct ScannedRegion {
  uint64_t start;
  uint64_t end;
  uint64_t categories;
};
constexpr uint64_t kScan = _IOWR('f', 16, ScanRequest);
constexpr uint64_t kPageIsTheFiles = 1 << 2;
constexpr uint64_t kPageIsPresent = 1 << 3;
constexpr uint64_t kPageIsSwapped = 1 << 4;

}  // namespace

void Pagemap::Declare(confine::Needs& needs) {
  needs.to_set_up.AllowFile(kPagemapPath, confine::FileAccess::kRead);
  needs.to_run.AllowIoctls({kScan});
}

Pagemap::Pagemap(HostMemory host)
    : host_(std::move(host)), file_(open(kPagemapPath, O_RDONLY | O_CLOEXEC)) {}

std::optional<Pagemap::Frames> Pagemap::Look(uint64_t window_offset) const {
  // The file has an entry for each of the host's pages, which may be several frames.
  const uint64_t page_size = HostPageSize();
  std::array<uint64_t, kWindowSize / kFrameSize> room;
  const std::span<uint64_t> entries = std::span(room).first(kWindowSize / page_size);
  const uint64_t first_page = (host_.range().start + window_offset).value() / page_size;
  const absl::Status read = ReadAll(file_.get(), kPagemapPath, first_page * sizeof(uint64_t),
                                    std::as_writable_bytes(entries));
  if (!read.ok()) return std::nullopt;

  Frames frames;
  const int frames_per_page_log2 = std::countr_zero(page_size / kFrameSize);
  for (size_t frame = 0; frame < frames.mapped.size(); ++frame) {
    const uint64_t entry = entries[frame >> frames_per_page_log2];
    const bool is_present_or_swapped = HasBit(entry, 63) || HasBit(entry, 62);
    if (!is_present_or_swapped) continue;
    frames.mapped[frame] = true;
    const bool is_the_files = HasBit(entry, 61);
    frames.own[frame] = !is_the_files;
  }
  return frames;
}

FrameMask Pagemap::Touched(const Window& window) const {
  const std::optional<Frames> frames = Look(window.offset);
  return frames ? frames->own & window.frames : window.frames;
}

std::vector<Extent> Pagemap::TouchedWindows() const {
  const uint64_t base = host_.range().start.value();
  std::vector<Extent> windows;
  // Each call finds the next such page, and the rest of its window is passed over.
  for (uint64_t offset = 0; offset < host_.size(); offset += kWindowSize) {
    ScannedRegion found{};
    ScanRequest request = {.start = base + offset,
                           .end = base + host_.size(),
                           .regions = AddressOf(&found).value(),
                           .region_count = 1,
                           .max_pages = 1,
                           .inverted = kPageIsTheFiles,
                           .all_of = kPageIsTheFiles,
                           .any_of = kPageIsPresent | kPageIsSwapped,
                           .reported = kPageIsPresent | kPageIsSwapped};
    const int count = ioctl(file_.get(), kScan, &request);
    if (count < 0) return {{0, host_.size()}};
    if (count == 0) break;
    offset = AlignDown(found.start - base, kWindowSize);
    windows.push_back({offset, kWindowSize});
  }
  return Coalesce(std::move(windows));
}

}  // namespace kvmcore
