// Shares numbered jobs among threads.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

namespace kvmcore::store {

// Begins them in order, until the first error. `after_each` is called on the caller's thread, after
// each job that that does.
absl::Status InParallel(
    size_t jobs, size_t threads, absl::FunctionRef<absl::Status(size_t)> job,
    absl::FunctionRef<void()> after_each = [] {});

}  // namespace kvmcore::store
