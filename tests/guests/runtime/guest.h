// What a small guest can use. It defines `GuestMain`, which must not return.
#pragma once

#include <cstdint>

namespace guest {

template <typename T>
T* At(uint64_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// The PVH boot protocol's structures.
struct Extent {
  uint64_t address;
  uint64_t size;
  uint32_t type;  // In the memory map, 1 is RAM.
};
struct StartInfo {
  uint32_t magic, version, flags, module_count;
  const Extent* modules;
  const char* cmdline;
  const char* rsdp;
  const Extent* memory_map;
  uint32_t memory_map_size;
};

inline void Out(uint16_t port, uint8_t value) {
  asm volatile("outb %0, %1" ::"a"(value), "d"(port) : "memory");
}

inline uint8_t In(uint16_t port) {
  uint8_t value = 0;  // NOLINT(misc-const-correctness): an output of the assembly.
  asm volatile("inb %1, %0" : "=a"(value) : "d"(port) : "memory");
  return value;
}

inline constexpr uint16_t kUart = 0x3f8;

inline void Print(char character) { Out(kUart, character); }
inline void Print(const char* text) {
  while (*text != '\0') Print(*text++);
}
inline void Print(uint64_t number) {
  if (number >= 10) Print(number / 10);
  Print(static_cast<char>('0' + number % 10));
}
template <typename... Parts>
void PrintLine(Parts... parts) {
  (Print(parts), ...);
  Print('\n');
}

inline void InviteInput() { Out(kUart + 4, 0x03); }  // DTR and RTS
inline bool HasInput() { return (In(kUart + 5) & 1) != 0; }

inline char ReadCharacter() {
  InviteInput();
  while (!HasInput()) {
  }
  return static_cast<char>(In(kUart));
}

[[noreturn]] inline void PowerOff() {
  while (true) Out(0x600, 0x34);
}

}  // namespace guest

extern "C" [[noreturn]] void GuestMain(const guest::StartInfo& info);
