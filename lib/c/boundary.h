// What every function of the C API does at its edges.
#pragma once

#include <initializer_list>
#include <stop_token>
#include <string_view>

#include <absl/functional/function_ref.h>

#include "base/status.h"
#include "kvmcore.h"

namespace kvmcore::c {

// An argument that must not be null.
struct Needed {
  template <typename Pointee>
  Needed(Pointee* pointer) : is_null(pointer == nullptr) {}  // NOLINT(google-explicit-constructor)

  bool is_null;
};

// Calls `work` unless one of `needed` is null, and turns its error or its exception into C's. If
// `options` have been cancelled, that is taken for the cause of a failure.
kvmcore_error* Call(const char* function, std::initializer_list<Needed> needed,
                    const kvmcore_options* options,
                    absl::FunctionRef<absl::Status()> work) noexcept;

// Returns `error`, which may be null, with another code.
kvmcore_error* WithCode(kvmcore_error* error, kvmcore_code code);

// Throws `std::bad_alloc`.
kvmcore_bytes BytesOf(std::string_view text);

// `bytes` may be null if there are none.
absl::StatusOr<std::string_view> ViewOf(const void* bytes, size_t size);

}  // namespace kvmcore::c
