// Reads what each of a store's snapshots says of itself.
#pragma once

#include "store/manifest.h"
#include "store/patient_store.h"

namespace kvmcore::store {

// "snapshot 'NAME' in <location>", for messages.
std::string DescribeStored(const PatientStore& store, const std::string& name);

// `visit` is called for one at a time, in any order, with a summary or the reason for none.
using SummaryVisitor = absl::FunctionRef<absl::Status(
    const std::string& name, const ObjectInfo& manifest, const absl::StatusOr<Summary>& summary)>;
absl::Status ForEachSummary(const PatientStore& store, SummaryVisitor visit);

}  // namespace kvmcore::store
