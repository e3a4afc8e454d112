// A 16550A UART on an infinitely fast line. Thread-safe.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "kvmcore/base/interrupt.h"
#include "kvmcore/devices/bus.h"

namespace kvmcore {

// The host's end of a serial line. Either function may be left empty. Both are called on vCPU
// threads, and may send input.
struct SerialPeer {
  // Takes what the guest sends, one call at a time. The vCPU waits for it.
  std::function<void(std::string_view)> on_output = {};
  // There is room again after some input was turned away.
  std::function<void()> on_room = {};
};

// Registers have their data-sheet names.
struct UartState {
  uint8_t ier = 0;
  uint8_t lcr = 0x03;  // 8 data bits, no parity, 1 stop bit.
  uint8_t mcr = 0;
  uint8_t scr = 0;
  uint16_t divisor = 1;  // 115,200 baud.
  bool fifo_enabled = false;
  bool thr_empty_pending = false;
  bool overrun = false;
  std::string looped_back;  // Sent in loopback mode, and not yet read.
  std::string input;        // From the host, and not yet read.

  bool operator==(const UartState&) const = default;
};

class Uart : public BusDevice {
 public:
  static constexpr uint64_t kWindowSize = 8;      // On a bus.
  static constexpr size_t kInputCapacity = 4096;  // Of the queue behind `Send`.

  // `interrupt` may be empty for a guest that polls.
  static std::unique_ptr<Uart> Create(SerialPeer peer, InterruptLine interrupt = {});

  // Queues input and returns how much fitted. The guest gets it only while it asserts RTS, so
  // nothing is lost to a driver that is still probing or resetting the port.
  virtual size_t Send(std::string_view input) = 0;

  // For a snapshot, while no vCPU runs.
  virtual UartState Save() const = 0;
  // Refuses, and changes nothing for, a state that no UART could be in.
  virtual absl::Status Restore(const UartState& state) = 0;
};

}  // namespace kvmcore
