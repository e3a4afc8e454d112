// What a container image says of the commands that run in it. Plain data.
#pragma once

#include <string>
#include <vector>

namespace kvmcore::sandbox {

struct ImageConfig {
  // As a container runtime joins them.
  std::vector<std::string> CommandWith(std::vector<std::string> given) const {
    if (given.empty()) given = arguments;
    given.insert(given.begin(), entry_point.begin(), entry_point.end());
    return given;
  }

  std::vector<std::string> entry_point = {};
  std::vector<std::string> arguments = {};
  std::vector<std::string> environment = {};
  std::string user = {};
  std::string directory = {};
};

}  // namespace kvmcore::sandbox
