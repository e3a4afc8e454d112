// What the agent does as init, from the initrd to a root that commands can run in.
#pragma once

#include <cstdint>
#include <string>

namespace agent {

void Boot();

// Makes the directory first. `flags` are mount(2)'s.
void Mount(const std::string& source, const std::string& target, const char* type,
           uint64_t flags = 0, const char* options = nullptr);

}  // namespace agent
