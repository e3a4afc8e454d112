#include "devices/net/slirp_library.h"

#include <dlfcn.h>

#include "base/status.h"

namespace kvmcore::net {
namespace {

template <typename Function>
bool Find(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

}  // namespace

absl::StatusOr<SlirpLibrary> SlirpLibrary::Load() {
  void* library = dlopen(kFileName, RTLD_NOW | RTLD_LOCAL);
  SlirpLibrary slirp{};
  const bool is_whole = library != nullptr && Find(library, "slirp_new", slirp.create) &&
                        Find(library, "slirp_cleanup", slirp.cleanup) &&
                        Find(library, "slirp_add_hostfwd", slirp.add_hostfwd) &&
                        Find(library, "slirp_input", slirp.input) &&
                        Find(library, "slirp_pollfds_fill", slirp.pollfds_fill) &&
                        Find(library, "slirp_pollfds_poll", slirp.pollfds_poll);
  if (is_whole) return slirp;
  return FailedPrecondition("a user network needs libslirp, in Debian's package libslirp0: {}",
                            dlerror());
}

}  // namespace kvmcore::net
