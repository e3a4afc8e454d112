// Frees what nobody needs of a store. lease.h says why that is safe beside its other users.
#pragma once

#include "store/patient_store.h"

namespace kvmcore::store {

absl::StatusOr<CollectReport> Collect(const PatientStore& store);

}  // namespace kvmcore::store
