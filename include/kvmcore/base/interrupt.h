// How a device interrupts a guest without knowing the interrupt controller.
#pragma once

#include <functional>

namespace kvmcore {

// Drives one wire. A device calls it from any thread, one call at a time, when the level changes.
using InterruptLine = std::function<void(bool asserted)>;

}  // namespace kvmcore
