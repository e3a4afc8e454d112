// The directory that has the default guest, and each image once it has been converted. Any number
// of processes may use it at once. Thread-safe.
#pragma once

#include <filesystem>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace kvmcore::sandbox {

class Shelf {
 public:
  // Empty for the user's own.
  static absl::StatusOr<Shelf> Open(const std::filesystem::path& directory);

  const std::filesystem::path& path() const { return path_; }

  // Returns the file with that name. If there is none, or `again`, `make` first writes it as
  // `draft`, whose directory is empty and its own. Others who want the file meanwhile wait.
  using Maker = absl::FunctionRef<absl::Status(const std::filesystem::path& draft)>;
  absl::StatusOr<std::filesystem::path> Provide(const std::string& name, Maker make,
                                                bool again = false) const;

  // Removes the drafts of processes that were killed.
  void RemoveAbandonedDrafts() const;

  // Moves a disk image here, under a name and with a date that both follow from its contents. A
  // snapshot knows its base by size and date, so any host that makes the same bytes can restore it.
  absl::StatusOr<std::filesystem::path> KeepImage(const std::filesystem::path& image,
                                                  const char* extension) const;

 private:
  explicit Shelf(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

// A hash, for a name on the shelf.
std::string NameFor(std::string_view description);
// Tells a file from any other, and from itself once it has been changed.
absl::StatusOr<std::string> DescribeFile(const std::filesystem::path& path);
// The same for a directory and all that it holds on its own file system.
absl::StatusOr<std::string> DescribeTree(const std::filesystem::path& path);

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);

}  // namespace kvmcore::sandbox
