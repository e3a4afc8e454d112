#include "sandbox/images/tar_writer.h"

#include <sys/socket.h>

#include "kvmcore/base/units.h"

namespace kvmcore::sandbox {
namespace {

// SquashFS has only these three kinds. The guest's overlay would take some for orders to itself.
bool IsKeptAttribute(std::string_view name) {
  const bool can_be_stored =
      name.starts_with("user.") || name.starts_with("security.") || name.starts_with("trusted.");
  return can_be_stored && !name.starts_with("trusted.overlay.");
}

}  // namespace

TarWriter::TarWriter(Fd socket) : socket_(std::move(socket)) {
  lib_.archive_write_set_format_pax_restricted(archive_);
  lib_.archive_write_set_options(archive_, "hdrcharset=BINARY,xattrheader=SCHILY");
  lib_.archive_write_set_bytes_per_block(archive_, 128_KiB);
  lib_.archive_write_set_bytes_in_last_block(archive_, 1);
  lib_.archive_write_open(archive_, this, nullptr, OnBlock, nullptr);
}

ssize_t TarWriter::OnBlock(archive* /*archive*/, void* self, const void* bytes, size_t size) {
  auto& writer = *static_cast<TarWriter*>(self);
  const ssize_t count = TEMP_FAILURE_RETRY(send(writer.socket_.get(), bytes, size, MSG_NOSIGNAL));
  writer.has_lost_its_reader_ |= count < 0;
  return count;
}

absl::Status TarWriter::Failure() const {
  const char* why = lib_.archive_error_string(archive_);
  return DataLoss("cannot pass the image on: {}", Quote(why != nullptr ? why : ""));
}

// It has only what the image keeps, so that nothing else of a layer's reaches the next program.
OwnedEntry TarWriter::HeaderFor(const FileTree::File& file) const {
  OwnedEntry owned(lib_.archive_entry_new());
  archive_entry* const header = owned.get();
  archive_entry* const given = file.attributes.get();
  lib_.archive_entry_set_size(header, 0);
  lib_.archive_entry_set_mode(header,
                              given != nullptr ? lib_.archive_entry_mode(given) : AE_IFDIR | 0755);
  if (given == nullptr) return owned;

  lib_.archive_entry_set_uid(header, lib_.archive_entry_uid(given));
  lib_.archive_entry_set_gid(header, lib_.archive_entry_gid(given));
  lib_.archive_entry_set_mtime(
      header, std::clamp<time_t>(lib_.archive_entry_mtime(given), 0, UINT32_MAX), 0);
  lib_.archive_entry_set_rdev(header, lib_.archive_entry_rdev(given));
  lib_.archive_entry_copy_symlink(header, lib_.archive_entry_symlink(given));
  if (lib_.archive_entry_filetype(given) == AE_IFREG)
    lib_.archive_entry_set_size(header, lib_.archive_entry_size(given));

  std::map<std::string, std::string> attributes;  // A tar file may give each in two forms.
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  lib_.archive_entry_xattr_reset(given);
  while (lib_.archive_entry_xattr_next(given, &name, &value, &size) == ARCHIVE_OK) {
    if (IsKeptAttribute(name)) attributes[name].assign(static_cast<const char*>(value), size);
  }
  for (const auto& [key, bytes] : attributes) {
    lib_.archive_entry_xattr_add_entry(header, key.c_str(), bytes.data(), bytes.size());
  }
  return owned;
}

absl::Status TarWriter::WriteHeader(const OwnedEntry& header, const std::string& path) {
  lib_.archive_entry_copy_pathname(header.get(), path.c_str());
  return lib_.archive_write_header(archive_, header.get()) >= ARCHIVE_WARN ? absl::OkStatus()
                                                                           : Failure();
}

absl::Status TarWriter::Write(const FileTree::File& file, EntryReader* source) {
  const OwnedEntry header = HeaderFor(file);
  RETURN_IF_ERROR(WriteHeader(header, file.paths[0]));
  for (int64_t left = lib_.archive_entry_size(header.get()); left > 0;) {
    ASSIGN_OR_RETURN(std::string_view bytes, source->ReadSome());
    if (bytes.empty()) {
      // libarchive gives nothing for a hole at the end, and the writer fills it with zeros.
      if (lib_.archive_entry_sparse_count(file.attributes.get()) != 0) break;
      return DataLoss("{} is shorter than it was", Quote(file.path_in_layer));
    }
    bytes = bytes.substr(0, left);
    if (lib_.archive_write_data(archive_, bytes.data(), bytes.size()) < 0) return Failure();
    left -= std::ssize(bytes);
  }

  lib_.archive_entry_set_size(header.get(), 0);
  lib_.archive_entry_copy_symlink(header.get(), nullptr);
  lib_.archive_entry_copy_hardlink(header.get(), file.paths[0].c_str());
  for (const std::string& path : std::span(file.paths).subspan(1))
    RETURN_IF_ERROR(WriteHeader(header, path));
  return absl::OkStatus();
}

absl::Status TarWriter::Finish() {
  if (lib_.archive_write_close(archive_) != ARCHIVE_OK) return Failure();
  socket_ = Fd();
  return absl::OkStatus();
}

}  // namespace kvmcore::sandbox
