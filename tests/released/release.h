// The release that today's code is held to. tests/scripts/released builds it, and says where.
#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace kvmcore {

inline std::string ReleasePath(const std::string& name) {
  const char* const directory = std::getenv("KVMCORE_RELEASE");  // NOLINT(concurrency-mt-unsafe)
  if (directory == nullptr) throw std::runtime_error("run this through scripts/test --released");
  return std::string(directory) + '/' + name;
}

inline std::string ReleasedVmm() { return ReleasePath("build/bin/vmm"); }

}  // namespace kvmcore
