// libslirp, which is loaded only once a user network needs it. It brings GLib with it, and the two
// would add much to the time and memory that every process takes to start. Thread-safe.
#pragma once

#include <slirp/libslirp.h>

#include <absl/status/statusor.h>

namespace kvmcore::net {

// Its functions, less their prefix.
struct SlirpLibrary {
  static constexpr auto kFileName = "libslirp.so.0";

  // The library then stays for as long as the process, as GLib requires.
  static absl::StatusOr<SlirpLibrary> Load();

  decltype(&slirp_new) create;
  decltype(&slirp_cleanup) cleanup;
  decltype(&slirp_add_hostfwd) add_hostfwd;
  decltype(&slirp_input) input;
  decltype(&slirp_pollfds_fill) pollfds_fill;
  decltype(&slirp_pollfds_poll) pollfds_poll;
};

}  // namespace kvmcore::net
