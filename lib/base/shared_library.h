// A library that is loaded when it is first needed, so that nobody else pays for it. It then stays
// loaded. Thread-compatible.
#pragma once

#include <dlfcn.h>

#include "base/status.h"

// Declares a member with the name and the type of one of the library's functions.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define KVMCORE_IMPORT(library, name) decltype(&::name) name = library.Find<decltype(::name)>(#name)

namespace kvmcore {

class SharedLibrary {
 public:
  // `need` begins the error, and says who needs it and where to get it.
  SharedLibrary(const char* file, const char* need)
      : need_(need), handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) NoteFailure();
  }

  // No function may be called unless this is OK.
  const absl::Status& status() const { return status_; }

  template <typename Function>
  Function* Find(const char* name) {
    if (!status_.ok()) return nullptr;
    void* address = dlsym(handle_, name);
    if (address == nullptr) NoteFailure();
    return reinterpret_cast<Function*>(address);
  }

 private:
  void NoteFailure() { status_ = FailedPrecondition("{}: {}", need_, dlerror()); }

  const char* need_;
  void* handle_;
  absl::Status status_;
};

}  // namespace kvmcore
