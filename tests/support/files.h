// Scratch files, and where the build leaves things.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace kvmcore {

inline constexpr bool kOnArm64 = std::string_view(KVMCORE_ARCH) == "arm64";

inline std::string VmmPath() { return KVMCORE_BINARY_DIR "/bin/vmm"; }
// The static program, which is also "jailer".
inline std::string StaticPath(const std::string& name = "firecracker") {
  return KVMCORE_BINARY_DIR "/bin/" + name;
}
inline std::string SourcePath(const std::string& path) { return KVMCORE_SOURCE_DIR "/" + path; }
inline std::string GuestPath(const std::string& name) {
  return KVMCORE_BINARY_DIR "/guests/" + name;
}
// The Debian guest's "kernel", "vmlinux" or "initrd".
inline std::string ImagePath(const std::string& name) {
  return KVMCORE_SOURCE_DIR "/build/images/" KVMCORE_ARCH "/" + name;
}

// Whether this is the lab, where a test may change kernel settings.
inline bool InLab() { return std::filesystem::exists("/run/kvmcore-lab"); }

// Unlike the temporary directory, never in memory, and always.
inline constexpr const char* kDiskDirectory = "/var/tmp";
inline constexpr const char* kMemoryDirectory = "/dev/shm";

std::string ReadFile(const std::filesystem::path& path);

// A size in /proc/<pid>/status, or 0 if it has none such.
uint64_t ProcessBytes(int pid, const std::string& field);

// Removed, with all that it holds, on destruction.
class ScratchDirectory {
 public:
  explicit ScratchDirectory(
      const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;
  ~ScratchDirectory();

  const std::filesystem::path& path() const { return path_; }
  // Returns the file's path.
  std::string Write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace kvmcore
