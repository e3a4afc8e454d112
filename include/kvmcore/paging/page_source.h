// Where a pager's pages come from, and where evicted ones go.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

namespace kvmcore {

// Called on the pager's I/O threads, many at once, which may block but must not touch paged memory.
// Offsets count from the start of the pager's memory; offsets, sizes and buffers are whole pages.
// Any error is final for the pager.
class PageSource {
 public:
  virtual ~PageSource() = default;

  // Fills all of `pages`, or fails.
  virtual absl::Status Read(uint64_t offset, std::span<std::byte> pages) = 0;

  // A file that holds the same bytes at the same offsets, or -1. The pager then tries io_uring on
  // it first, and calls this object only for a transfer that falls short.
  virtual int fd() const { return -1; }
};

// The pager reads back only what it has written, and one page is in one call at a time. But a
// snapshot may read a page at any time, even while it is being written again with the same bytes.
class PageStore : public PageSource {
 public:
  // Stores all of `pages`, or fails.
  virtual absl::Status Write(uint64_t offset, std::span<const std::byte> pages) = 0;
  // These pages will not be read before they are written again.
  virtual void Forget(uint64_t /*offset*/, uint64_t /*size*/) {}
};

// The first `size` bytes of a file. Fails if it has fewer.
absl::StatusOr<std::shared_ptr<PageSource>> OpenFileSource(const std::filesystem::path& path,
                                                           uint64_t size);

// A nameless, sparse file in `directory`, which bypasses the page cache and goes with the process.
absl::StatusOr<std::shared_ptr<PageStore>> CreateSwapFile(const std::filesystem::path& directory);

}  // namespace kvmcore
