// Kernel files with the right headers and nothing behind them.
#pragma once

#include <cstring>
#include <string>

#include "kvmcore/base/units.h"

namespace kvmcore {

template <typename T>
std::string Patched(std::string file, size_t offset, T value) {
  std::memcpy(&file.at(offset), &value, sizeof(value));
  return file;
}

// Has 4 KiB of 'k' to load at 16 MiB, where it needs 8 MiB, and takes 255 bytes of command line.
inline std::string FakeBzImage() {
  std::string file = std::string(1024, '\0') + std::string(4_KiB, 'k');
  file.replace(0x200, 6, "\xeb\x6aHdrS");
  file = Patched<uint8_t>(file, 0x1f1, 1);
  file = Patched<uint32_t>(file, 0x1f4, 4_KiB / 16);
  file = Patched<uint16_t>(file, 0x206, 0x020f);
  file = Patched<uint32_t>(file, 0x22c, 48_MiB - 1);
  file = Patched<uint16_t>(file, 0x236, 1);
  file = Patched<uint32_t>(file, 0x238, 255);
  file = Patched<uint64_t>(file, 0x258, 16_MiB);
  return Patched<uint32_t>(file, 0x260, 8_MiB);
}

}  // namespace kvmcore
