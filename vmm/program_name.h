// What this program was started as, which decides whose flags and defaults it has.
#pragma once

#include <filesystem>
#include <string>

namespace vmm {

enum class ProgramName : uint8_t { kVmm, kFirecracker, kJailer };

// Firecracker's releases have such names as "jailer-v1.16.1-x86_64".
inline ProgramName ProgramNameOf(const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (name.starts_with("jailer")) return ProgramName::kJailer;
  return name.starts_with("firecracker") ? ProgramName::kFirecracker : ProgramName::kVmm;
}

}  // namespace vmm
