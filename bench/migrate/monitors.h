// A source and a target of `vmm` or of QEMU, each a process, with the `traveller` guest.
#pragma once

#include <memory>

#include "support/cache.h"
#include "support/pipe.h"
#include "support/process.h"

namespace kvmcore::bench {

class Host {
 public:
  explicit Host(std::vector<std::string> command)
      : process(std::move(command), input_.reader.get()) {}

  // Each letter can be asked once.
  uint64_t Ask(char letter);

 private:
  const Pipe input_;

 public:
  Process process;
};

// Once one is made, its guest has filled its memory and its target listens.
class Monitors {
 public:
  virtual ~Monitors() = default;

  std::string door() const { return Path("door"); }
  // Through a Unix socket that leads to `door()`. It returns once the guest runs on the target.
  virtual void Migrate(const std::string& address) = 0;

 protected:
  std::string Path(const std::string& name) const { return files_.path() / name; }

  const ScratchDirectory files_{kDiskDirectory};
  const ScratchCache cache_;

 public:
  std::unique_ptr<Host> source;
  std::unique_ptr<Host> target;
};

enum class Way : uint8_t {
  kPreCopy,
  kPostCopy,
  kAsAClone,  // It is saved and restored first, and the target has that snapshot.
};

// `filler` is what the guest's memory has copies of.
std::unique_ptr<Monitors> StartVmms(const std::string& filler, Way way);
std::unique_ptr<Monitors> StartQemus(const std::string& filler);

}  // namespace kvmcore::bench
