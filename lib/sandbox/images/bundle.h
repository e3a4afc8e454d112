// The files of an OCI layout or of `docker save`, in a directory or a tar file. Thread-compatible.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include <absl/status/statusor.h>

namespace kvmcore::sandbox {

class Bundle {
 public:
  // Nothing if it is a root file system instead. A tar file's members are copied to `work`, under
  // names of our own.
  static absl::StatusOr<std::optional<Bundle>> Open(const std::filesystem::path& path,
                                                    const std::filesystem::path& work);

  // `name` is untrusted.
  absl::StatusOr<std::filesystem::path> Find(const std::string& name) const;
  bool Has(const std::string& name) const { return Find(name).ok(); }

 private:
  absl::StatusOr<bool> Unpack(const std::filesystem::path& archive,
                              const std::filesystem::path& work);

  std::filesystem::path directory_;  // Empty for a tar file.
  std::map<std::string, std::filesystem::path> members_;
  std::map<std::string, std::string> links_;  // Docker gives a layer that repeats as a link.
};

}  // namespace kvmcore::sandbox
