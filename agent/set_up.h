// What the host tells a guest that has just booted, or has just become a clone.
#pragma once

#include "sandbox/wire/fields.h"

namespace agent {

// Each field that is there has its effect.
void SetUp(const kvmcore::wire::Fields& request);

}  // namespace agent
