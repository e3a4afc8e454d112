// Puts a snapshot in a store: first the chunks that it lacks, and last the manifest.
#pragma once

#include "store/patient_store.h"

namespace kvmcore::store {

absl::StatusOr<PushReport> Push(const PatientStore& store, const Snapshot& snapshot,
                                const std::string& key, const Progress& progress,
                                const std::stop_token& cancel);

}  // namespace kvmcore::store
