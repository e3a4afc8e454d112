// A Linux kernel's command line. What follows the word `--` is for init, and not for the kernel.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvmcore {

// The kernel's own words. White space between double quotes does not part them.
std::vector<std::string_view> KernelParameters(std::string_view cmdline);

// Puts `parameters` after the kernel's own words.
std::string WithKernelParameters(std::string_view cmdline, std::string_view parameters);

// Takes each of the kernel's own words that is `parameter` out.
std::string WithoutKernelParameter(std::string_view cmdline, std::string_view parameter);

}  // namespace kvmcore
