// Follows National Semiconductor's PC16550D data sheet, section 8.
#include "kvmcore/devices/uart.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/mutex.h"
#include "base/status.h"

namespace kvmcore {
namespace {

enum Register : uint8_t { kData, kIer, kIirFcr, kLcr, kMcr, kLsr, kMsr, kScr };

constexpr uint8_t kIerDataReady = 0x01;
constexpr uint8_t kIerThrEmpty = 0x02;
constexpr uint8_t kIerLineStatus = 0x04;
constexpr uint8_t kIerMask = 0x0f;

constexpr uint8_t kIirNone = 0x01;
constexpr uint8_t kIirThrEmpty = 0x02;
constexpr uint8_t kIirDataReady = 0x04;
constexpr uint8_t kIirLineStatus = 0x06;
constexpr uint8_t kIirFifoEnabled = 0xc0;

constexpr uint8_t kFcrEnable = 0x01;
constexpr uint8_t kFcrClearReceiver = 0x02;

constexpr uint8_t kLcrDlab = 0x80;

constexpr uint8_t kMcrDtr = 0x01;
constexpr uint8_t kMcrRts = 0x02;
constexpr uint8_t kMcrOutputs = 0x0c;
constexpr uint8_t kMcrLoopback = 0x10;
constexpr uint8_t kMcrMask = 0x1f;

constexpr uint8_t kLsrDataReady = 0x01;
constexpr uint8_t kLsrOverrun = 0x02;
constexpr uint8_t kLsrTransmitterEmpty = 0x60;

constexpr uint8_t kMsrCts = 0x10;
constexpr uint8_t kMsrDsr = 0x20;
constexpr uint8_t kMsrDcd = 0x80;

constexpr size_t kFifoSize = 16;

// The chip itself, with no locks and no wires.
struct Chip : UartState {
  uint8_t Read(uint64_t offset) {
    switch (offset) {
      case kData:
        return dlab() ? divisor & 0xff : Receive();
      case kIer:
        return dlab() ? divisor >> 8 : ier;
      case kIirFcr: {
        const uint8_t cause = InterruptCause();
        if (cause == kIirThrEmpty) thr_empty_pending = false;
        return cause | (fifo_enabled ? kIirFifoEnabled : 0);
      }
      case kLcr:
        return lcr;
      case kMcr:
        return mcr;
      case kLsr:
        return kLsrTransmitterEmpty | (DataReady() ? kLsrDataReady : 0) |
               (std::exchange(overrun, false) ? kLsrOverrun : 0);
      case kMsr:
        if (!loopback()) return kMsrCts | kMsrDsr | kMsrDcd;
        return (mcr & kMcrRts ? kMsrCts : 0) | (mcr & kMcrDtr ? kMsrDsr : 0) |
               (mcr & kMcrOutputs) << 4;
      default:
        return scr;
    }
  }

  // Returns the character that this write puts on the line, if any.
  std::optional<char> Write(uint64_t offset, uint8_t value) {
    if (offset == kData && dlab()) {
      divisor = (divisor & 0xff00) | value;
    } else if (offset == kIer && dlab()) {
      divisor = (divisor & 0x00ff) | value << 8;
    } else if (offset == kData) {
      return Transmit(static_cast<char>(value));
    } else if (offset == kIer) {
      if (value & ~ier & kIerThrEmpty) thr_empty_pending = true;
      ier = value & kIerMask;
    } else if (offset == kIirFcr) {
      fifo_enabled = value & kFcrEnable;
      if (value & kFcrClearReceiver) looped_back.clear();  // `input` is still on the line.
    } else if (offset == kLcr) {
      lcr = value;
    } else if (offset == kMcr) {
      mcr = value & kMcrMask;
    } else if (offset == kScr) {
      scr = value;
    }
    return std::nullopt;
  }

  uint8_t InterruptCause() const {
    if ((ier & kIerLineStatus) && overrun) return kIirLineStatus;
    if ((ier & kIerDataReady) && DataReady()) return kIirDataReady;
    if ((ier & kIerThrEmpty) && thr_empty_pending) return kIirThrEmpty;
    return kIirNone;
  }

 private:
  bool dlab() const { return lcr & kLcrDlab; }
  bool loopback() const { return mcr & kMcrLoopback; }
  bool DataReady() const {
    return !looped_back.empty() || (!input.empty() && (mcr & kMcrRts) && !loopback());
  }

  uint8_t Receive() {
    if (!DataReady()) return 0;
    std::string& queue = looped_back.empty() ? input : looped_back;
    const char received = queue.front();
    queue.erase(0, 1);
    return received;
  }

  std::optional<char> Transmit(char character) {
    thr_empty_pending = true;
    if (!loopback()) return character;
    if (looped_back.size() < (fifo_enabled ? kFifoSize : 1)) {
      looped_back += character;
    } else {
      overrun = true;
    }
    return std::nullopt;
  }
};

class WiredUart final : public Uart {
 public:
  WiredUart(SerialPeer peer, InterruptLine interrupt)
      : peer_(std::move(peer)), interrupt_(std::move(interrupt)) {}

  void Read(uint64_t offset, std::span<std::byte> data) override {
    bool has_room = false;
    {
      const MutexLock lock(mutex_);
      data[0] = std::byte{chip_.Read(offset)};
      DriveInterrupt();
      if (chip_.input.size() <= kInputCapacity / 2) has_room = std::exchange(turned_away_, false);
    }
    if (has_room && peer_.on_room) peer_.on_room();
  }

  void Write(uint64_t offset, std::span<const std::byte> data) override {
    std::optional<char> sent;
    {
      const MutexLock lock(mutex_);
      sent = chip_.Write(offset, std::to_integer<uint8_t>(data[0]));
      DriveInterrupt();
    }
    if (!sent || !peer_.on_output) return;
    const MutexLock lock(output_mutex_);
    peer_.on_output({&*sent, 1});
  }

  size_t Send(std::string_view input) override {
    const MutexLock lock(mutex_);
    const std::string_view taken = input.substr(0, kInputCapacity - chip_.input.size());
    chip_.input += taken;
    turned_away_ |= taken.size() < input.size();
    DriveInterrupt();
    return taken.size();
  }

  UartState Save() const override {
    const MutexLock lock(mutex_);
    return static_cast<const UartState&>(chip_);
  }

  absl::Status Restore(const UartState& state) override {
    if ((state.ier & ~kIerMask) || (state.mcr & ~kMcrMask)) {
      return InvalidArgument("UART state has reserved bits set in IER or MCR");
    }
    if (state.looped_back.size() > kFifoSize || state.input.size() > kInputCapacity) {
      return InvalidArgument("UART state holds more input than a UART can");
    }
    const MutexLock lock(mutex_);
    chip_ = {state};
    DriveInterrupt();
    return absl::OkStatus();
  }

 private:
  void DriveInterrupt() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool asserted = chip_.InterruptCause() != kIirNone;
    if (std::exchange(asserted_, asserted) != asserted && interrupt_) interrupt_(asserted);
  }

  const SerialPeer peer_;
  const InterruptLine interrupt_;
  Mutex output_mutex_;  // Apart from `mutex_`, so that slow output does not hold up input.
  mutable Mutex mutex_;
  Chip chip_ ABSL_GUARDED_BY(mutex_);
  bool asserted_ ABSL_GUARDED_BY(mutex_) = false;
  bool turned_away_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

std::unique_ptr<Uart> Uart::Create(SerialPeer peer, InterruptLine interrupt) {
  return std::make_unique<WiredUart>(std::move(peer), std::move(interrupt));
}

}  // namespace kvmcore
