// Host memory that can back a guest's. A `HostMemory` is a cheap handle: copies and slices share
// one mapping, which goes when the last of them does. Thread-compatible.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include <absl/status/statusor.h>

#include "kvmcore/base/address.h"

namespace kvmcore {

// Of the host's pages behind anonymous memory.
enum class PageSize : uint8_t {
  kBase,             // The host's smallest.
  kTransparentHuge,  // Huge where the kernel can find them.
  kHuge,             // 2 MiB on every host, from the pool that the operator reserved (hugetlb).
};

// How a file is mapped.
enum class Sharing : uint8_t {
  kShared,       // Writes reach the file.
  kCopyOnWrite,  // Writes stay in this process.
};

class HostMemory {
 public:
  // Zeros that cost nothing until they are touched, aligned for huge pages.
  static absl::StatusOr<HostMemory> Anonymous(uint64_t size,
                                              PageSize pages = PageSize::kTransparentHuge);
  // Zeros in a new memory file of a sealed size. Another process can map `fd()`.
  static absl::StatusOr<HostMemory> Memfd(uint64_t size);
  // Part of an open file, which must not shrink afterwards. `fd` stays the caller's.
  static absl::StatusOr<HostMemory> File(int fd, uint64_t offset, uint64_t size, Sharing sharing);
  // The caller's own memory. `owner` is released when the last handle goes.
  static HostMemory Borrow(std::span<std::byte> bytes, const std::shared_ptr<void>& owner = {});

  HostMemory() = default;  // Empty.

  // The part of this memory that lies within `size` bytes from `offset`.
  HostMemory Slice(uint64_t offset, uint64_t size) const;

  std::byte* data() const { return data_.get(); }
  uint64_t size() const { return size_; }
  HostRange range() const { return {AddressOf(data()), size_}; }
  // The memory file behind a `Memfd()` or a slice of it, and otherwise -1.
  int fd() const { return fd_; }
  // Where this memory begins in what it was sliced from, and so in `fd()`.
  uint64_t offset() const { return offset_; }

 private:
  HostMemory(std::shared_ptr<std::byte> data, uint64_t size, int fd, uint64_t offset = 0)
      : data_(std::move(data)), size_(size), offset_(offset), fd_(fd) {}

  std::shared_ptr<std::byte> data_;
  uint64_t size_ = 0;
  uint64_t offset_ = 0;
  int fd_ = -1;
};

}  // namespace kvmcore
