// The messages between a migration's source and its target. docs/migration-protocol.md gives their
// order. Each is a `Kind`, a 32-bit size, and a body of that size. All is little-endian.
#pragma once

#include <cstdint>

#include "snapshot/format.h"

namespace kvmcore::migration {

using snapshot::Id;

enum class Kind : uint8_t {
  kBeat = 0,  // This one byte alone. It says only that its sender lives.
  kFailure = 1,
  kGreeting = 2,
  kWelcome = 3,
  kOffer = 4,
  kAccept = 5,
  kPages = 6,
  kEndOfRound = 7,
  kRoundTaken = 8,
  kMissing = 9,
  kState = 10,
  kReady = 11,
  kGo = 12,
  kRunning = 13,
  kFetch = 14,
  kDone = 15,
  kBye = 16,
};

inline constexpr uint32_t kVersion = 1;
inline constexpr snapshot::Magic kMagic = {'K', 'V', 'M', 'C', 'M', 'O', 'V', 'E'};
inline constexpr uint32_t kMaxBodySize = 64_MiB;

// It has this form in every version.
struct Greeting {
  snapshot::Magic magic = kMagic;
  uint32_t version = kVersion;
  uint32_t is_rejoining = 0;
  Id migration = {};  // Random. Only who knows it can rejoin.
};

// Some frames of one window. It is the body of a `kFetch`, and a `kMissing` has any number.
struct FrameSet {
  uint64_t bytes() const { return frames.count() * kFrameSize; }
  bool operator==(const FrameSet&) const = default;

  uint64_t offset = 0;
  FrameMask frames = {};
};

inline constexpr uint32_t kMemory = UINT32_MAX;  // In the place of a disk's number.

// Begins a `kPages`. The frames of `data` follow, with no gaps between them.
struct PagesHeader {
  FrameSet all() const { return {.offset = offset, .frames = data | zeros}; }

  uint32_t image = kMemory;
  snapshot::Codec codec = snapshot::Codec::kNone;
  uint64_t offset = 0;
  FrameMask data = {};
  FrameMask zeros = {};
};

static_assert(sizeof(Greeting) == 32 && sizeof(FrameSet) == 72 && sizeof(PagesHeader) == 144);

// Whether the frames are in an image of that size, which is whole frames.
inline absl::Status CheckWithin(const FrameSet& set, uint64_t size) {
  if (set.offset % kWindowSize == 0 && set.offset < size) {
    const Extent window = {.offset = set.offset, .size = std::min(kWindowSize, size - set.offset)};
    if ((set.frames & ~FramesOf(window)).none()) return absl::OkStatus();
  }
  return DataLoss("the stream names pages at {:#x} that the guest does not have", set.offset);
}

}  // namespace kvmcore::migration
