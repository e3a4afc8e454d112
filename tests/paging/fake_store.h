// A source and a swap store in memory, whose calls a test can count, hold up or fail.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>

#include "kvmcore/base/address.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {

constexpr uint64_t Pattern(uint64_t page) { return page + 1000; }

// A page's first word is its `Pattern` until it is written. Each call first asks `on_read` or
// `on_write`, which may block or fail.
struct FakeStore : PageStore {
  using Hook = std::function<absl::Status(uint64_t page, uint64_t count)>;

  absl::Status Read(uint64_t offset, std::span<std::byte> bytes) override {
    if (absl::Status status = on_read(offset / kFrameSize, bytes.size() / kFrameSize); !status.ok())
      return status;
    const std::scoped_lock lock(mutex);
    for (uint64_t at = 0; at < bytes.size(); at += kFrameSize) {
      const uint64_t page = (offset + at) / kFrameSize;
      const Contents contents = written.contains(page) ? written[page] : Contents{Pattern(page)};
      std::memcpy(&bytes[at], contents.data(), kFrameSize);
      ++reads[page];
    }
    return absl::OkStatus();
  }
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes) override {
    if (absl::Status status = on_write(offset / kFrameSize, bytes.size() / kFrameSize);
        !status.ok())
      return status;
    const std::scoped_lock lock(mutex);
    for (uint64_t at = 0; at < bytes.size(); at += kFrameSize) {
      std::memcpy(written[(offset + at) / kFrameSize].data(), &bytes[at], kFrameSize);
    }
    return absl::OkStatus();
  }
  void Forget(uint64_t offset, uint64_t size) override {
    const std::scoped_lock lock(mutex);
    written.erase(written.lower_bound(offset / kFrameSize),
                  written.lower_bound((offset + size) / kFrameSize));
  }
  int ReadsOf(uint64_t first, uint64_t count = 1) {
    const std::scoped_lock lock(mutex);
    int total = 0;
    for (uint64_t page = first; page < first + count; ++page) total += reads[page];
    return total;
  }

  using Contents = std::array<uint64_t, kFrameSize / 8>;
  Hook on_read = [](uint64_t, uint64_t) { return absl::OkStatus(); };
  Hook on_write = on_read;
  std::mutex mutex;
  std::map<uint64_t, Contents> written;
  std::map<uint64_t, int> reads;
};

// Holds up the calls that touch pages from `first` to `last`, until it is opened.
struct Gate {
  FakeStore::Hook Holding(uint64_t first, uint64_t last) {
    return [=, this](uint64_t page, uint64_t count) {
      if (page <= last && first < page + count) {
        ++held;
        open.wait(false);
      }
      return absl::OkStatus();
    };
  }
  void Open() {
    open = true;
    open.notify_all();
  }

  std::atomic<int> held = 0;
  std::atomic<bool> open = false;
};

}  // namespace kvmcore
