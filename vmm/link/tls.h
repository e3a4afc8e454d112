// TLS 1.3 in which each end proves itself with a certificate. A guest's process holds neither keys
// nor OpenSSL: it gets a plain socket, and a thread of another process relays that. Thread-safe.
#pragma once

#include <memory>
#include <string>
#include <thread>

#include <absl/status/statusor.h>

#include "kvmcore/base/fd.h"

namespace vmm {

// All are in PEM.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;  // Of the other end's certificate.
};

class TlsSession;

// It relays for as long as the plain socket is open. Its end waits for that.
class Tunnel {
 public:
  static absl::StatusOr<std::unique_ptr<Tunnel>> Start(std::shared_ptr<TlsSession> session);

  kvmcore::Fd TakePlainSocket() { return std::move(plain_); }
  // Waits for its end, and returns why TLS failed, if it did.
  absl::Status Finish();

 private:
  std::shared_ptr<TlsSession> session_;
  std::jthread relay_;
  kvmcore::Fd plain_;
};

class Tls {
 public:
  // The process ignores SIGPIPE from then on.
  static absl::StatusOr<std::unique_ptr<Tls>> Create(const TlsFiles& files);
  virtual ~Tls() = default;

  // These two shake hands on a socket that does not block. The server must prove to be `host`.
  virtual absl::StatusOr<std::unique_ptr<Tunnel>> Connect(kvmcore::Fd socket,
                                                          const std::string& host) const = 0;
  virtual absl::StatusOr<std::unique_ptr<Tunnel>> Accept(kvmcore::Fd socket) const = 0;
};

}  // namespace vmm
