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

  std::byte* data() const { return bytes_.data(); }
  uint64_t size() const { return bytes_.size(); }

 private:
  Mapping(std::byte* data, uint64_t size) : bytes_(data, size) {}

  std::span<std::byte> bytes_;
};

// What one entry of the second-lowest page table maps: 2 MiB with 4 KiB pages.
uint64_t HugePageSize();

// Of `PageSize::kHuge`.
inline constexpr uint64_t kReservedPageSize = uint64_t{2} << 20;

}  // namespace kvmcore
