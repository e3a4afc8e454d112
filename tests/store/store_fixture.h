// Snapshots of made-up memory, and a store for them. No guest runs.
#pragma once

#include <random>

#include "kvmcore/store/snapshot_store.h"
#include "machine/snapshot_contents.h"
#include "snapshot/working_set_file.h"
#include "store/memory_store.h"
#include "support/process.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {

struct StoreFixture : testing::Test {
  // Half of each page is noise, and half is zeros.
  static std::string Pages(uint64_t size, uint64_t seed) {
    std::string bytes(size, '\0');
    std::mt19937_64 random(seed);
    for (uint64_t page = 0; page < size; page += kFrameSize) {
      for (uint64_t at = page; at < page + kFrameSize / 2; at += sizeof(uint64_t)) {
        const uint64_t word = random();
        std::memcpy(&bytes[at], &word, sizeof(word));
      }
    }
    return bytes;
  }

  static absl::StatusOr<std::string> MemoryOf(const absl::StatusOr<Snapshot>& snapshot) {
    RETURN_IF_ERROR(snapshot.status());
    snapshot::MemoryImage& image = *SnapshotInternals::ContentsOf(*snapshot).image;
    std::string bytes(image.size(), '\0');
    RETURN_IF_ERROR(image.Read(0, std::as_writable_bytes(std::span(bytes))));
    return bytes;
  }

  StoreFixture() {
    const std::string archive = KVMCORE_SOURCE_DIR "/tests/snapshot/version-1.tar.xz";
    Execute({"tar", "-xf", archive, "-C", shelf.directory.path()});
  }

  // Its state is that of the snapshot "base" from the archive.
  Snapshot Make(const std::string& name, std::string memory,
                MemoryFormat format = MemoryFormat::kPacked) const {
    const auto draft = Must(snapshot::Draft::Begin(shelf[name], {format, memory.size()}));
    for (uint64_t at = 0; at < memory.size(); at += kWindowSize) {
      Window window = {at, ~FrameMask(), reinterpret_cast<std::byte*>(&memory[at])};
      Must(draft->memory().WriteWindow(window, {}));
    }
    snapshot::State state = Must(snapshot::ReadState(shelf["base"].state));
    state.id = Must(snapshot::NewId());
    Must(draft->Commit(state));
    return Must(Snapshot::Open(shelf[name]));
  }

  // Each host has a cache of its own.
  StoreOptions OnHost(const std::string& host) const {
    return {.cache_directory = shelf.directory.path() / ("host-" + host)};
  }
  SnapshotStore Store(const std::string& host = "") const {
    return SnapshotStore(objects, OnHost(host));
  }
  SnapshotStore Through(MemoryStore::Hook hook, const std::string& host = "") const {
    return SnapshotStore(objects->With(std::move(hook)), OnHost(host));
  }

  // As a host that has never seen it reads it.
  bool Holds(const std::string& name, const std::string& memory) {
    const auto read = MemoryOf(Store(fmt::format("new-{}", ++new_hosts)).Open(name));
    EXPECT_OK(read);
    return read.ok() && *read == memory;
  }

  const SnapshotShelf shelf;
  std::shared_ptr<MemoryStore> objects = std::make_shared<MemoryStore>();
  int new_hosts = 0;
};

}  // namespace kvmcore
