// The flags that both ends of a migration have.
#pragma once

#include <chrono>
#include <optional>

#include "flags.h"
#include "link/address.h"
#include "link/tls.h"

namespace vmm {

struct LinkFlags {
  // Nothing if the link has no TLS. It throws if the flags do not suit the address.
  std::optional<TlsFiles> CheckedTls() const;

  Address address;
  TlsFiles tls;
  bool insecure = false;
  std::chrono::milliseconds patience = kvmcore::ReceiveOptions().patience;
  std::chrono::milliseconds reconnect_time = kvmcore::ReceiveOptions().reconnect_time;
};

void AddLinkFlags(CLI::App& app, const std::string& address_flag, LinkFlags& flags);

// Adds a flag that takes a time as people write it, such as 50ms or 1.5s.
CLI::Option* AddTime(CLI::App& app, const std::string& flag, std::chrono::milliseconds& time,
                     const std::string& help);

}  // namespace vmm
