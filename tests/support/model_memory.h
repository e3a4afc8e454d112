// A memory that a test changes at random and saves, with no machine. It is its own image.
#pragma once

#include <random>

#include "snapshot/copy.h"
#include "support/snapshots.h"

namespace kvmcore {

struct ModelMemory : Image {
  explicit ModelMemory(uint64_t size) : model(size / 8) {}

  uint64_t size() const override { return model.size() * 8; }
  absl::Status ReadWindow(Window& window) const override {
    RETURN_IF_ERROR(failure);
    return window.ForEachRun(window.frames, [&](uint64_t offset, std::span<std::byte> bytes) {
      std::memcpy(bytes.data(), &model[offset / 8], bytes.size());
      return absl::OkStatus();
    });
  }

  // A mask of 0 gives zeros, one of 3 what compresses well, and the default noise.
  Extent Write(Extent extent, uint64_t mask = UINT64_MAX) {
    for (uint64_t i = extent.offset / 8; i < extent.end() / 8; ++i) model[i] = random() & mask;
    return extent;
  }

  // Writes over some runs that are up to `max_gap` frames apart, and returns where.
  std::vector<Extent> Scribble(uint64_t max_gap = 200) {
    std::vector<Extent> extents;
    for (uint64_t at = random() % 8 * kFrameSize; at < size();
         at = extents.back().end() + random() % max_gap * kFrameSize) {
      const Extent extent = {at, std::min((1 + random() % 40) * kFrameSize, size() - at)};
      extents.push_back(Write(extent, std::array<uint64_t, 3>{0, 3, UINT64_MAX}[random() % 3]));
    }
    return extents;
  }

  // With no `parent` it saves all of the memory.
  absl::Status SaveChanges(const std::vector<Extent>& changes, const std::string& name,
                           MemoryFormat format = MemoryFormat::kPacked,
                           const std::string& parent = "") const {
    snapshot::MemoryPlan plan = {.format = format, .size = size(), .diff = !parent.empty()};
    if (plan.diff) plan.parents = ImageOf(shelf[parent])->lineage();
    ASSIGN_OR_RETURN(const auto draft, snapshot::Draft::Begin(shelf[name], plan));
    const std::vector<Extent> extents = plan.diff ? changes : std::vector{Extent{0, size()}};
    RETURN_IF_ERROR(snapshot::Copy(*this, extents, draft->memory()));
    return draft->Commit({.id = Must(snapshot::NewId()), .contents = "the state"}).status();
  }

  absl::StatusOr<std::vector<uint64_t>> ReadInPieces(PageSource& source) {
    std::vector<uint64_t> words(model.size(), 1);
    for (uint64_t at = 0, piece = 0; at < size(); at += piece) {
      piece = std::min((1 + random() % 50) * kFrameSize, size() - at);
      RETURN_IF_ERROR(source.Read(at, std::as_writable_bytes(std::span(words)).subspan(at, piece)));
    }
    return words;
  }

  const SnapshotShelf shelf;
  std::mt19937_64 random{1};
  std::vector<uint64_t> model;
  absl::Status failure;  // What reading it gives.
};

}  // namespace kvmcore
