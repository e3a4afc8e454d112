// Reads the entries of a tar file, compressed or not, or of a directory. Thread-compatible.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>

#include "sandbox/images/libarchive.h"

namespace kvmcore::sandbox {

class EntryReader {
 public:
  struct Entry {
    archive_entry* attributes;  // They last until the next.
    std::string path;
    std::string hard_link;  // The path of an earlier one, or empty.
  };

  // Within a directory it stays on one file system.
  static absl::StatusOr<std::unique_ptr<EntryReader>> Open(const std::filesystem::path& path);
  EntryReader(const EntryReader&) = delete;
  EntryReader& operator=(const EntryReader&) = delete;
  ~EntryReader() { lib_.archive_read_free(archive_); }

  // Nothing at the end.
  absl::StatusOr<std::optional<Entry>> Next();
  // Of the latest entry's data. Empty at its end.
  absl::StatusOr<std::string_view> ReadSome();

 private:
  EntryReader(std::filesystem::path path, bool is_a_directory);

  absl::Status Failure() const;
  void CompleteFromDisk(Entry& entry);

  const Libarchive& lib_ = Libarchive::Get();
  const NamesAsBytes names_as_bytes_;
  const std::filesystem::path path_;
  const bool is_a_directory_;
  archive* const archive_;
  std::map<std::pair<dev_t, int64_t>, std::string>
      first_names_;  // Of files with several, by inode.
  std::string buffer_;
};

}  // namespace kvmcore::sandbox
