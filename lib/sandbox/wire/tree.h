// Copies a file, or a directory with all that it holds, from one end of a line to the other.
//
// The receiver does not trust the sender. It alone chooses the topmost name, every other name is
// one component, and it follows no link. So nothing is written outside the target.
#pragma once

#include <sys/types.h>

#include "sandbox/wire/line.h"

namespace kvmcore::wire {

inline constexpr size_t kMaxTreeDepth = 256;
inline constexpr uint64_t kMaxTreeEntries = 10'000'000;
// A file, link or directory takes a block even with no data. Each below the top counts this much.
inline constexpr uint64_t kCostOfAnEntry = 4096;

// A link at `path` itself is followed. Sockets, pipes and devices below it are left out.
void SendTree(Line& line, const std::string& path);

// The last component of a source's path, under which it goes into a directory. Empty for such as
// "dir/.", whose contents go there instead.
std::string TopNameOf(const std::string& source);

struct TreeTarget {
  // As for cp: the tree goes into it if it is a directory, and otherwise takes its name.
  std::string path;
  std::string top_name;
  uint64_t max_bytes = UINT64_MAX;
  uid_t owner = -1;  // These two are for what is new. By default, they are the receiver's.
  gid_t group = -1;
  // By default a file has the sender's mode within the umask, and only its owner may write it.
  std::optional<mode_t> file_mode = {};
};

// A file takes the place of another only once it is whole. No file is made setuid or setgid.
void ReceiveTree(Line& line, const TreeTarget& target);

}  // namespace kvmcore::wire
