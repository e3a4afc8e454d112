// Guest memory held in place while the kernel reads or writes it. Thread-compatible.
#pragma once

#include <sys/uio.h>

#include <cstdint>
#include <memory>
#include <span>

namespace kvmcore {

class PinTable;
struct PinnedRange;

// What will be done to the guest's bytes.
enum class Access : uint8_t { kRead, kWrite };

// While a pin lives its bytes stay mapped, even if their slot is deleted. It delays no slot change.
// Releasing a pin that was for writing marks its pages dirty.
class Pin {
 public:
  Pin(Pin&&) noexcept;
  Pin& operator=(Pin&&) noexcept;
  ~Pin();

  // One entry for each slot that the range touches.
  std::span<const iovec> buffers() const;

 private:
  friend class PinTable;
  explicit Pin(std::unique_ptr<PinnedRange> pinned);

  std::unique_ptr<PinnedRange> pinned_;
};

}  // namespace kvmcore
