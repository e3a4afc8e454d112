// Who a command runs as. A static program has no name service, so this reads the two files.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace agent {

struct Account {
  // Takes "USER" or "USER:GROUP", each a name or a number, as an image's configuration has them.
  // Empty means our own.
  static Account Of(const std::string& text);

  uid_t user;
  gid_t group;
  std::vector<gid_t> more_groups = {};
  std::string home = "/";
};

}  // namespace agent
