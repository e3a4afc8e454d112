// Where a migration's target listens: a Unix socket, or a TCP port.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "base/unix_socket.h"

namespace vmm {

struct Address {
  // Reads "HOST:PORT", "[IPV6]:PORT" or a path. "tcp:" or "unix:" before it settles which it is.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool is_tcp() const { return path.empty(); }
  std::string ToText() const;

  std::string path = {};
  std::string host = {};  // Empty for all of this host's addresses.
  uint16_t port = 0;
};

// The sockets that these two give do not block.
absl::StatusOr<kvmcore::Fd> Dial(const Address& address);

class Listener {
 public:
  static absl::StatusOr<Listener> Open(Address address);

  const Address& address() const { return address_; }  // With the port that it got.
  int fd() const { return unix_ ? unix_->fd() : tcp_.get(); }
  kvmcore::Fd Accept() const;

 private:
  Address address_;
  std::unique_ptr<kvmcore::UnixListener> unix_;
  kvmcore::Fd tcp_;
};

}  // namespace vmm
