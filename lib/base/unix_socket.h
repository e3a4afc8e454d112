// Stream sockets with a name in the file system. None of them blocks.
#pragma once

#include <sys/uio.h>

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace kvmcore {

inline constexpr size_t kMaxSocketPath = 107;

absl::StatusOr<Fd> ConnectTo(const std::filesystem::path& path);

// Sends a short message whole, or fails. `peer` is what errors call the other end.
absl::Status SendWithDescriptors(const Fd& socket, std::string_view peer, std::string_view message,
                                 std::span<const int> fds);

// As recv(2), and adds up to `most` descriptors that come with the bytes to `received`.
ssize_t ReceiveWithDescriptors(int socket, iovec room, size_t most, std::vector<Fd>& received);

// For its owner only. The name goes with it.
class UnixListener {
 public:
  // Replaces a socket on which nobody listens, as one is that a killed process left.
  static absl::StatusOr<std::unique_ptr<UnixListener>> Create(const std::filesystem::path& path);
  ~UnixListener();

  int fd() const { return fd_.get(); }
  // Empty, with `errno` set, if it cannot.
  Fd Accept() const;

 private:
  UnixListener(Fd fd, std::filesystem::path path) : fd_(std::move(fd)), path_(std::move(path)) {}

  const Fd fd_;
  const std::filesystem::path path_;
};

}  // namespace kvmcore
