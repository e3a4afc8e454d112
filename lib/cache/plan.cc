#include "cache/plan.h"

#include <bit>
#include <map>

#include "base/bits.h"

namespace kvmcore::cache {
namespace {

static_assert(snapshot::kMaxChainFiles - 1 <= UINT8_MAX);

// A window as the layers so far have left it.
struct WindowSoFar {
  PlannedWindow plan;
  ChunkMasks data = {};  // The frames that are not zeros.
};

size_t CountFrames(const ChunkMasks& masks) {
  size_t count = 0;
  for (const uint16_t mask : masks) count += std::popcount(mask);
  return count;
}

// Takes from the front of `chunks` those that lie in the window, and returns how many frames they
// hold.
size_t LayOver(std::span<const snapshot::Chunk>& chunks, WindowSoFar& window) {
  size_t held = 0;
  for (; !chunks.empty(); chunks = chunks.subspan(1)) {
    const uint64_t offset = chunks[0].number * snapshot::kChunkSize;
    if (offset >= window.plan.offset + kWindowSize) break;
    held += std::popcount(chunks[0].held);
    const size_t index = ChunkInWindow(offset);
    window.plan.patch[index] |= chunks[0].held;
    window.data[index] = (window.data[index] & ~chunks[0].held) | chunks[0].data;
  }
  return held;
}

// It looks only at this layer and older ones, so every child of a snapshot agrees with it.
void ChooseLayer(size_t layer, bool can_have_it, uint64_t memory_size, WindowSoFar& window) {
  const bool is_cut_short = window.plan.offset + kWindowSize > memory_size;
  if (is_cut_short || CountFrames(window.data) <= kMaxPatchFrames) {
    window.plan.layer.reset();
    window.plan.patch = window.data;
  } else if (can_have_it && CountFrames(window.plan.patch) > kMaxPatchFrames) {
    window.plan.layer = layer;
    window.plan.patch = {};
  }
}

}  // namespace

std::vector<PlannedWindow> PlanWindows(const snapshot::MemoryImage& image) {
  std::map<uint64_t, WindowSoFar> windows;
  for (size_t layer = image.files().size(); layer-- > 0;) {
    std::span<const snapshot::Chunk> chunks = image.files()[layer].chunks();
    while (!chunks.empty()) {
      const uint64_t offset = AlignDown(chunks[0].number * snapshot::kChunkSize, kWindowSize);
      WindowSoFar& window = windows[offset];
      window.plan.offset = offset;
      const bool holds_it_all = LayOver(chunks, window) == FrameMask().size();
      const bool is_lowest = layer + 1 == image.files().size();
      const bool can_have_it = !image.files()[layer].is_nameless() || is_lowest || holds_it_all;
      ChooseLayer(layer, can_have_it, image.size(), window);
    }
  }

  std::vector<PlannedWindow> planned;
  for (const auto& [offset, window] : windows) {
    if (window.plan.layer || window.plan.has_patch()) planned.push_back(window.plan);
  }
  return planned;
}

}  // namespace kvmcore::cache
