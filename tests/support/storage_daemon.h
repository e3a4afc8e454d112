// qemu-storage-daemon, as the vhost-user backend of a raw image.
#pragma once

#include "support/files.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {

struct StorageDaemon {
  explicit StorageDaemon(const std::string& image)
      : process({"qemu-storage-daemon", "--blockdev", "file,node-name=disk,filename=" + image,
                 "--export",
                 "vhost-user-blk,id=it,node-name=disk,writable=on,num-queues=4,addr.type=unix,addr."
                 "path=" +
                     socket,
                 "--pidfile", files.path() / "ready"}) {
    if (!Eventually([&] { return exists(files.path() / "ready"); })) {
      throw std::runtime_error(process.Wait().err);
    }
  }

  // For --disk.
  std::string flag() const { return "vhost-user=" + socket; }

  const ScratchDirectory files;
  const std::string socket = files.path() / "socket";
  Process process;
};

}  // namespace kvmcore
