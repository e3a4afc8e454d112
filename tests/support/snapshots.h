// A scratch place for snapshots, and ways to look at them.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "kvmcore/machine/snapshot.h"
#include "machine/saved_state.h"
#include "snapshot/draft.h"
#include "snapshot/memory_image.h"
#include "snapshot/sweep.h"
#include "support/files.h"
#include "support/must.h"

namespace kvmcore {

struct SnapshotShelf {
  SnapshotFiles operator[](const std::string& name) const {
    return SnapshotFiles::In(directory.path() / name);
  }

  const ScratchDirectory directory{kDiskDirectory};
};

inline std::shared_ptr<snapshot::MemoryImage> ImageOf(const SnapshotFiles& files) {
  const snapshot::State state = Must(snapshot::ReadState(files.state));
  return Must(snapshot::MemoryImage::Open(files.memory, state.id, state.catalogue));
}

// Fails with the offset of a window that differs.
inline absl::Status CompareMemory(const SnapshotFiles& first, const SnapshotFiles& second) {
  const auto one = ImageOf(first);
  const auto other = ImageOf(second);
  return snapshot::Sweep(std::array{Extent{0, one->size()}}, {}, [&](Window& window) {
    const auto buffer = std::make_unique_for_overwrite<std::array<std::byte, kWindowSize>>();
    Window twin = {window.offset, window.frames, buffer->data()};
    RETURN_IF_ERROR(one->ReadWindow(window));
    RETURN_IF_ERROR(other->ReadWindow(twin));
    return window.ForEachRun(
        window.frames | twin.frames, [&](uint64_t offset, std::span<std::byte> bytes) {
          if (window.frames == twin.frames &&
              std::memcmp(bytes.data(), &(*buffer)[offset - window.offset], bytes.size()) == 0)
            return absl::OkStatus();
          return DataLoss("they differ in the window at {:#x}", window.offset);
        });
  });
}

// Writes a snapshot whose state is `from`'s after `change`, and whose memory is zeros.
inline void RewriteState(const SnapshotFiles& from, const SnapshotFiles& to,
                         const std::function<void(SavedState&)>& change) {
  SavedState state = Must(Decode(Must(snapshot::ReadState(from.state)).contents));
  change(state);
  const auto draft = Must(snapshot::Draft::Begin(to, {.size = ImageOf(from)->size()}));
  Must(draft->Commit({.id = {}, .contents = Encode(state)}));
}

inline uint64_t AllocatedBytes(const std::filesystem::path& path) {
  struct stat info{};
  MustSucceed(stat(path.c_str(), &info), "stat");
  return info.st_blocks * 512;
}

inline void FlipByte(const std::filesystem::path& path, uint64_t offset) {
  const Fd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
  std::array<std::byte, 1> byte{};
  Must(ReadAll(file.get(), "it", offset, byte));
  byte[0] ^= std::byte{0x10};
  Must(WriteAll(file.get(), "it", offset, byte));
}

}  // namespace kvmcore
