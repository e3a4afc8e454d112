#include "sandbox/images/entry_reader.h"

#include "kvmcore/base/units.h"

namespace kvmcore::sandbox {

EntryReader::EntryReader(std::filesystem::path path, bool is_a_directory)
    : path_(std::move(path)),
      is_a_directory_(is_a_directory),
      archive_(is_a_directory ? lib_.archive_read_disk_new() : lib_.archive_read_new()),
      buffer_(256_KiB, '\0') {}

absl::StatusOr<std::unique_ptr<EntryReader>> EntryReader::Open(const std::filesystem::path& path) {
  const Libarchive& lib = Libarchive::Get();
  RETURN_IF_ERROR(lib.library.status());
  std::error_code ignored;
  std::unique_ptr<EntryReader> reader(new EntryReader(path, is_directory(path, ignored)));
  archive* const source = reader->archive_;
  int result = ARCHIVE_OK;
  if (reader->is_a_directory_) {
    lib.archive_read_disk_set_behavior(
        source, ARCHIVE_READDISK_NO_TRAVERSE_MOUNTS | ARCHIVE_READDISK_NO_ACL |
                    ARCHIVE_READDISK_NO_FFLAGS | ARCHIVE_READDISK_NO_SPARSE);
    result = lib.archive_read_disk_open(source, path.c_str());
  } else {
    // Of its other filters, some would run a program on the file.
    for (const auto add :
         {lib.archive_read_support_filter_gzip, lib.archive_read_support_filter_zstd,
          lib.archive_read_support_filter_xz, lib.archive_read_support_filter_bzip2,
          lib.archive_read_support_filter_lz4, lib.archive_read_support_format_tar}) {
      add(source);
    }
    result = lib.archive_read_open_filename(source, path.c_str(), reader->buffer_.size());
  }
  if (result != ARCHIVE_OK) return reader->Failure();
  return reader;
}

absl::Status EntryReader::Failure() const {
  const char* why = lib_.archive_error_string(archive_);
  std::string message = Quote(why != nullptr ? why : "it is damaged");
  if (is_a_directory_) message += fmt::format(": {}", std::strerror(lib_.archive_errno(archive_)));
  return DataLoss("cannot read {}: {}", Quote(path_.native()), message);
}

void EntryReader::CompleteFromDisk(Entry& entry) {
  lib_.archive_read_disk_descend(archive_);
  entry.path.erase(0, path_.native().size());
  const bool may_have_other_names = lib_.archive_entry_nlink(entry.attributes) > 1 &&
                                    lib_.archive_entry_filetype(entry.attributes) != AE_IFDIR;
  if (!may_have_other_names) return;
  const auto [first, is_new] = first_names_.try_emplace(
      {lib_.archive_entry_dev(entry.attributes), lib_.archive_entry_ino64(entry.attributes)},
      entry.path);
  if (!is_new) entry.hard_link = first->second;
}

absl::StatusOr<std::optional<EntryReader::Entry>> EntryReader::Next() {
  Entry entry = {};
  const int result = lib_.archive_read_next_header(archive_, &entry.attributes);
  if (result == ARCHIVE_EOF) return std::nullopt;
  // In a tar file, it warns of each name that it has left as bytes.
  const bool is_good = result == ARCHIVE_OK || (result == ARCHIVE_WARN && !is_a_directory_);
  const char* path = is_good ? lib_.archive_entry_pathname(entry.attributes) : nullptr;
  if (path == nullptr) return Failure();

  entry.path = path;
  if (const char* link = lib_.archive_entry_hardlink(entry.attributes)) entry.hard_link = link;
  if (is_a_directory_) CompleteFromDisk(entry);
  return entry;
}

absl::StatusOr<std::string_view> EntryReader::ReadSome() {
  const ssize_t count = lib_.archive_read_data(archive_, buffer_.data(), buffer_.size());
  if (count < 0) return Failure();
  return std::string_view(buffer_).substr(0, count);
}

}  // namespace kvmcore::sandbox
