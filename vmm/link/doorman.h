// A process that listens for `vmm receive`, and hands it each connection. So the guest's process
// needs no network and no key. It ends once this is gone, and its last connection has closed.
#pragma once

#include <chrono>
#include <optional>

#include "link/address.h"
#include "link/tls.h"

namespace vmm {

class Doorman {
 public:
  // Before there is any thread. It returns once the process listens.
  static absl::StatusOr<Doorman> Start(const Address& address, const std::optional<TlsFiles>& tls);

  const std::string& address() const { return address_; }  // With the port that it got.
  // A deadline-exceeded error means that none has come within a tenth of a second.
  absl::StatusOr<kvmcore::Fd> Next() const;

 private:
  kvmcore::Fd line_;
  std::string address_;
};

}  // namespace vmm
