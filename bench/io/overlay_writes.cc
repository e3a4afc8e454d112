// Random writes through the block device to a new overlay, against the same to the image itself.
#include "harness/cores.h"
#include "harness/warm.h"
#include "io/disk_load.h"
#include "io/parts.h"

namespace kvmcore::bench::io {
namespace {

enum class Target : uint8_t { kImage, kEmptyImage, kOverlay };

void WriteTo(Target target, benchmark::State& state) {
  static FullImage image;
  image.Prepare(/*cached=*/true);
  WarmFreeMemory(512_MiB);
  const ScratchDirectory files(kDiskDirectory);
  DiskConfig config = {.path = image.path()};
  if (target == Target::kOverlay) {
    config.overlay = true;
    config.overlay_path = files.path();
  }
  if (target == Target::kEmptyImage) {
    config.path = files.Write("empty", "");
    resize_file(config.path, FullImage::kSize);
  }

  const OnCore device(1);
  BlockDriver disk(Must(OpenBlockDevice(config)), {});
  const OnCore driver(0);
  Drive(disk, {.type = VIRTIO_BLK_T_OUT}, state);
}

}  // namespace

void RegisterOverlayWrites(bool quick) {
  for (const auto& [name, target] :
       {std::pair("write/image", Target::kImage), std::pair("write/empty", Target::kEmptyImage),
        std::pair("write/overlay", Target::kOverlay)}) {
    Register(name, std::bind_front(WriteTo, target))
        ->UseRealTime()
        ->Iterations(quick ? 10'000 : 100'000)
        ->Repetitions(quick ? 1 : 5);
  }
}

Table TabulateOverlayWrites(const Results& results) {
  const auto rate = [&](const char* name) { return 4096 / 1e6 / results.Get(name); };
  return {.title = "Writes to a new overlay",
          .meaning = "Against a plain disk of 1 GiB that is full and cached, or else all holes.",
          .rows = {{"overlay-4k-random-write", rate("write/overlay"), rate("write/image"), "MB/s",
                    Better::kHigher, 0.8},
                   {"overlay-4k-random-write/vs-holes", rate("write/overlay"), rate("write/empty"),
                    "MB/s", Better::kHigher}},
          .baseline = "plain"};
}

}  // namespace kvmcore::bench::io
