// Gathers what the parts of a machine need from the kernel.
#pragma once

#include "confine/needs.h"
#include "kvmcore/machine/config.h"

namespace kvmcore {

void DeclareMachine(const MachineConfig& config, confine::Needs& needs);
// For when a client or a snapshot has yet to say what the machine has.
void DeclareAnyMachine(confine::Needs& needs);

}  // namespace kvmcore
