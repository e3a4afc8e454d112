// What a `kvmcore_machine` is.
#pragma once

#include "base/mutex.h"
#include "c/boundary.h"
#include "c/guest.h"

struct kvmcore_machine {  // NOLINT(readability-identifier-naming)
  kvmcore_machine(std::unique_ptr<kvmcore::c::Guest> its_guest,
                  const kvmcore::c::Settings& settings)
      : guest(std::move(its_guest)), heritage(HeritageOf(settings.options)) {}

  const std::unique_ptr<kvmcore::c::Guest> guest;
  kvmcore::Mutex mutex;
  std::vector<kvmcore::c::Option> heritage ABSL_GUARDED_BY(mutex);
};

namespace kvmcore::c {

// As `Call`, for work that needs the guest to be running. If it is not, or stops meanwhile, the
// error says so and why, in the place of whatever else has gone wrong for that reason.
kvmcore_error* CallOnGuest(const char* function, kvmcore_machine* machine,
                           std::initializer_list<Needed> needed, const kvmcore_options* options,
                           absl::FunctionRef<absl::Status(Guest&)> work);

}  // namespace kvmcore::c
