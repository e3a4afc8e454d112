// A small root for a sandbox, and an image directory that has the default guest.
#pragma once

#include "kvmcore/sandbox/sandbox.h"
#include "support/linux.h"
#include "support/process.h"

namespace kvmcore {

class SandboxRoot {
 public:
  // It has the demo's BusyBox, and a user.
  SandboxRoot() {
    constexpr auto kScript = R"(cd "$0"; mkdir -p images root/etc; ln -s "$1/guest" images/; cd root
      cpio --quiet -id bin/busybox <"$2"
      for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
      echo 'user:x:1000:100::/home/user:/bin/sh' >etc/passwd)";
    const Outcome made =
        Execute({"sh", "-ec", kScript, files.path(),
                 SourcePath("build/images/sandbox-" KVMCORE_ARCH), ImagePath("initrd")});
    if (made.status != 0) throw std::runtime_error(made.err);
  }

  SandboxConfig Config() const {
    return {.root = root,
            .machine = {.cmdline = QuietBoot(), .memory = 256_MiB},
            .image_directory = images};
  }

  // `vmm run`, with those flags, and then perhaps a command.
  std::vector<std::string> Command(std::vector<std::string> words) const {
    words.insert(words.begin(), {VmmPath(), "run", "--root", root, "--image-dir", images});
    if (kOnArm64) words.insert(words.begin() + 2, {"--cmdline", QuietBoot()});
    return words;
  }

  const ScratchDirectory files{kDiskDirectory};
  const std::string root = files.path() / "root";
  const std::string images = files.path() / "images";
};

}  // namespace kvmcore
