// What a feature needs from the kernel. Each declares its own beside the code that makes the calls,
// and a confined process gets only those of the features that it has. See docs/security.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <vector>

namespace kvmcore::confine {

enum class FileAccess : uint8_t {
  kRead,
  kRemove,
  kSockets,  // Making and removing them.
  kAll,      // All that a machine does with files. None is ever run, linked or made a device.
};

// A test of the low 32 bits of an argument, which are all that the kernel reads of those we test.
struct Argument {
  unsigned index;
  uint32_t value;
  uint32_t mask = UINT32_MAX;
};

// A call is given as SCMP_SYS(name). One that this architecture lacks is passed over.
class Permissions {
 public:
  struct CallRule {
    int call;
    std::vector<Argument> when = {};
    int error = 0;  // What the call fails with, or 0 if it is made.
  };
  struct FileRule {
    std::filesystem::path path;
    FileAccess access;
  };

  void Allow(std::initializer_list<int> calls);
  void Allow(int call, std::initializer_list<Argument> when);
  // Allows `call` when its argument number `index` is any of `values`.
  void AllowEach(int call, unsigned index, std::initializer_list<uint64_t> values);
  void AllowIoctls(std::initializer_list<uint64_t> requests);
  // Allows every request of one driver, such as KVMIO.
  void AllowIoctlsOfType(uint32_t type);
  // For what a library tries and can do without: it fails, unless another feature allows it.
  void Refuse(int error, int call, std::initializer_list<Argument> when = {});

  // For a file, or for all that is below a directory.
  void AllowFile(const std::filesystem::path& path, FileAccess access);
  void AllowSocketAt(const std::filesystem::path& path);

  void Add(const Permissions& more);

  const std::vector<CallRule>& calls() const { return calls_; }
  const std::vector<FileRule>& files() const { return files_; }

 private:
  std::vector<CallRule> calls_;
  std::vector<FileRule> files_;
};

struct Needs {
  Permissions to_run;     // Once the guest has started. Its files are open to every thread.
  Permissions to_set_up;  // Beside those, while a machine is being made.
  // The shared libraries that making it loads. See `LoadNow` and `AllowLoadingLater`.
  std::vector<const char*> libraries;
};

// Each of these is enough for `Needs::libraries`. The first costs time and memory even if they are
// never used. The second lets the process map files as code, and needs it free to open them.
void LoadNow(const Needs& needs);
void AllowLoadingLater(Needs& needs);

// What any process of ours needs: threads, memory, time, and the files that it has open.
void DeclareProcess(Needs& needs);
// For a `UnixListener` and its clients.
void DeclareUnixListener(Needs& needs);

}  // namespace kvmcore::confine
