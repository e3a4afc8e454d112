// A file or a named pipe that a client has named for our output. A write to it never waits.
#pragma once

#include <fcntl.h>

#include <string>
#include <utility>

#include "base/status.h"
#include "kvmcore/base/fd.h"

namespace kvmcore::control {

// For reading too, so that a pipe needs no reader and never raises SIGPIPE.
inline absl::StatusOr<Fd> OpenOutput(const std::string& path) {
  Fd fd(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666));
  if (!fd) return ErrnoError("cannot open {}", Quote(path));
  // This keeps a snapshot from replacing it.
  struct flock lock{};
  lock.l_type = F_RDLCK;
  fcntl(fd.get(), F_OFD_SETLK, &lock);
  return fd;
}

// False if there was no room for all of it.
inline bool WriteOutput(const Fd& file, std::string_view text) {
  return std::cmp_equal(write(file.get(), text.data(), text.size()), text.size());
}

}  // namespace kvmcore::control
