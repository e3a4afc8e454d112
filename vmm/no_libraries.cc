// The static program is linked with these in the place of the functions that load libraries. Each
// would bring a second C library with it, and a jail has none to load.
#include <netdb.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names.
extern "C" void* __wrap_dlopen(const char*, int) { return nullptr; }
extern "C" const char* __wrap_dlerror() { return "this static program loads no library; use vmm"; }
extern "C" int __wrap_getaddrinfo(const char*, const char*, const addrinfo*, addrinfo**) {
  return EAI_FAIL;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
