// What a `vmm` holds beyond its guest's pages.
#pragma once

#include <set>

#include "soak/guest.h"

namespace kvmcore::soak {

// As /proc names them. That of a file with no name has its inode's number.
using OpenFiles = std::multiset<std::string>;

inline OpenFiles OpenFilesOf(Vmm& vmm) {
  OpenFiles files;
  const std::string descriptors = fmt::format("/proc/{}/fd", vmm.process().pid());
  for (const auto& descriptor : std::filesystem::directory_iterator(descriptors)) {
    std::error_code closed;
    const std::filesystem::path file = read_symlink(descriptor, closed);
    const bool goes_in_its_own_time = file.extension() == ".partial";  // The working set's.
    if (!closed && !goes_in_its_own_time) files.insert(file);
  }
  return files;
}

struct Footprint {
  int64_t bytes = 0;
  OpenFiles files;  // But for one descriptor of each layer.
  size_t layers = 0;
};

// A parent keeps the layers of its latest fork, whose number rises and falls. They are told by the
// child having had them too, so one that is left from an earlier fork counts as any other file.
inline Footprint MeasureAtRest(Vmm& vmm, const OpenFiles& of_latest_child) {
  vmm.Ctl({"pause"});
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  Footprint footprint = {.files = OpenFilesOf(vmm)};  // First, while no client is connected.
  const uint64_t anonymous = ProcessBytes(vmm.process().pid(), "RssAnon");
  footprint.bytes = static_cast<int64_t>(anonymous - vmm.Get("/kvmcore/stats", "resident_bytes"));
  vmm.Ctl({"resume"});

  for (const std::string& file : of_latest_child) {
    const auto shared = footprint.files.find(file);
    const bool is_nameless = file.starts_with(fmt::format("{}/#", kDiskDirectory));
    if (shared == footprint.files.end() || !is_nameless) continue;
    footprint.files.erase(shared);
    ++footprint.layers;
  }
  return footprint;
}

}  // namespace kvmcore::soak
