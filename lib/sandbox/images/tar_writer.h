// Writes a `FileTree`'s files to a socket, as one plain tar stream. Thread-compatible.
#pragma once

#include "kvmcore/base/fd.h"
#include "sandbox/images/file_tree.h"

namespace kvmcore::sandbox {

class TarWriter {
 public:
  // Unlike a pipe, a socket can be written without the risk of a signal.
  explicit TarWriter(Fd socket);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  ~TarWriter() { lib_.archive_write_free(archive_); }

  // A regular file's data comes from `source`, which is at its entry.
  absl::Status Write(const FileTree::File& file, EntryReader* source);
  absl::Status Finish();

  bool has_lost_its_reader() const { return has_lost_its_reader_; }

 private:
  static ssize_t OnBlock(archive* archive, void* self, const void* bytes, size_t size);
  OwnedEntry HeaderFor(const FileTree::File& file) const;
  absl::Status WriteHeader(const OwnedEntry& header, const std::string& path);
  absl::Status Failure() const;

  const Libarchive& lib_ = Libarchive::Get();
  const NamesAsBytes names_as_bytes_;
  Fd socket_;
  bool has_lost_its_reader_ = false;
  archive* const archive_ = lib_.archive_write_new();
};

}  // namespace kvmcore::sandbox
