// An ext4 image for the Debian guest, whose init runs a script and powers off.
#pragma once

#include <string>

#include "support/files.h"
#include "support/linux.h"
#include "support/must.h"
#include "support/process.h"

namespace kvmcore {

// pci=off always brings some.
inline std::string ShowUnusualWarnings() {
  return "usual='^$'; grep -q pci=off /proc/cmdline && usual='PCI|MMCONFIG'\n" +
         std::string(kShowWarnings) + " | grep -v -E $usual";
}

class RootDisk {
 public:
  explicit RootDisk(const std::string& script) {
    files.Write("init",
                "#!/bin/busybox sh\n/bin/busybox --install -s /bin\nexport PATH=/bin\n"
                "mount -t proc proc /proc\nmount -t sysfs sysfs /sys\n" +
                    script + "\n" + ShowUnusualWarnings() + "\nstty $(stty -g)\npoweroff -f\n");
    const Outcome made =
        Execute({"sh", "-ec", R"(cd "$0"; mkdir root; cd root
        cpio --quiet -id bin/busybox <"$1"; mkdir proc sys sbin; cp "$2" "$3" bin
        install ../init sbin; mkfs.ext4 -q -d . ../root.img 256M)",
                 files.path(), ImagePath("initrd"), GuestPath("exchange"), GuestPath("memcheck")});
    if (made.status != 0) throw std::runtime_error(made.err);
  }

  std::string path() const { return files.path() / "root.img"; }
  // One that the host can run too.
  std::string busybox() const { return files.path() / "root/bin/busybox"; }

  // Replays the journal, as a mount would, and checks the file system. Empty if that fails.
  std::string Md5Of(const std::string& file) const { return Md5Of(path(), file); }
  static std::string Md5Of(const std::string& image, const std::string& file) {
    return Execute({"sh", "-c", R"(e2fsck -pE journal_only "$0" >&2; e2fsck -fn "$0" >&2 &&
                                   debugfs -R "cat $1" "$0" | md5sum | cut -c-32 | tr -d '\n')",
                    image, file})
        .out;
  }

  const ScratchDirectory files{kDiskDirectory};
};

}  // namespace kvmcore
