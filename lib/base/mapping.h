// An owned mmap(2) region. Thread-compatible.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <absl/status/statusor.h>

namespace kvmcore {

class Mapping {
 public:
  // Maps readable and writable memory with mmap's `flags`, at a multiple of `alignment`.
  static absl::StatusOr<Mapping> Create(uint64_t size, uint64_t alignment, int flags, int fd = -1,
                                        uint64_t offset = 0);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  // Puts it at `place` in one step, in place of what is there, and no longer owns it.
  absl::Status MoveOver(std::byte* place);

  std::byte* data() const { return bytes_.data(); }
  uint64_t size() const { return bytes_.size(); }

 private:
  Mapping(std::byte* data, uint64_t size) : bytes_(data, size) {}

  std::span<std::byte> bytes_;
};

// What one entry of the second-lowest page table maps: 2 MiB with 4 KiB pages.
uint64_t HugePageSize();

// Makes one huge page of an aligned 2 MiB of a file in memory, which must have some page there.
// Unlike a fault, this gets one whatever the host's settings for tmpfs are. False sets `errno`.
bool MakeHugePageIn(int fd, uint64_t offset);

// Of `PageSize::kHuge`.
inline constexpr uint64_t kReservedPageSize = uint64_t{2} << 20;

}  // namespace kvmcore
