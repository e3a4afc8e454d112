// The functions of libarchive that we use. It is loaded only to convert an image.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <memory>

#include "base/shared_library.h"

namespace kvmcore::sandbox {

struct Libarchive {
  static const Libarchive& Get() {
    static const Libarchive& loaded = *new Libarchive();
    return loaded;
  }

  SharedLibrary library{"libarchive.so.13",
                        "converting an image needs Debian's package libarchive13"};
  KVMCORE_IMPORT(library, archive_entry_clone);
  KVMCORE_IMPORT(library, archive_entry_copy_hardlink);
  KVMCORE_IMPORT(library, archive_entry_copy_pathname);
  KVMCORE_IMPORT(library, archive_entry_copy_symlink);
  KVMCORE_IMPORT(library, archive_entry_dev);
  KVMCORE_IMPORT(library, archive_entry_filetype);
  KVMCORE_IMPORT(library, archive_entry_free);
  KVMCORE_IMPORT(library, archive_entry_gid);
  KVMCORE_IMPORT(library, archive_entry_hardlink);
  KVMCORE_IMPORT(library, archive_entry_ino64);
  KVMCORE_IMPORT(library, archive_entry_mode);
  KVMCORE_IMPORT(library, archive_entry_mtime);
  KVMCORE_IMPORT(library, archive_entry_new);
  KVMCORE_IMPORT(library, archive_entry_nlink);
  KVMCORE_IMPORT(library, archive_entry_pathname);
  KVMCORE_IMPORT(library, archive_entry_rdev);
  KVMCORE_IMPORT(library, archive_entry_set_gid);
  KVMCORE_IMPORT(library, archive_entry_set_mode);
  KVMCORE_IMPORT(library, archive_entry_set_mtime);
  KVMCORE_IMPORT(library, archive_entry_set_rdev);
  KVMCORE_IMPORT(library, archive_entry_set_size);
  KVMCORE_IMPORT(library, archive_entry_set_uid);
  KVMCORE_IMPORT(library, archive_entry_size);
  KVMCORE_IMPORT(library, archive_entry_sparse_count);
  KVMCORE_IMPORT(library, archive_entry_symlink);
  KVMCORE_IMPORT(library, archive_entry_uid);
  KVMCORE_IMPORT(library, archive_entry_xattr_add_entry);
  KVMCORE_IMPORT(library, archive_entry_xattr_next);
  KVMCORE_IMPORT(library, archive_entry_xattr_reset);
  KVMCORE_IMPORT(library, archive_errno);
  KVMCORE_IMPORT(library, archive_error_string);
  KVMCORE_IMPORT(library, archive_read_data);
  KVMCORE_IMPORT(library, archive_read_disk_descend);
  KVMCORE_IMPORT(library, archive_read_disk_new);
  KVMCORE_IMPORT(library, archive_read_disk_open);
  KVMCORE_IMPORT(library, archive_read_disk_set_behavior);
  KVMCORE_IMPORT(library, archive_read_free);
  KVMCORE_IMPORT(library, archive_read_new);
  KVMCORE_IMPORT(library, archive_read_next_header);
  KVMCORE_IMPORT(library, archive_read_open_filename);
  KVMCORE_IMPORT(library, archive_read_support_filter_bzip2);
  KVMCORE_IMPORT(library, archive_read_support_filter_gzip);
  KVMCORE_IMPORT(library, archive_read_support_filter_lz4);
  KVMCORE_IMPORT(library, archive_read_support_filter_xz);
  KVMCORE_IMPORT(library, archive_read_support_filter_zstd);
  KVMCORE_IMPORT(library, archive_read_support_format_tar);
  KVMCORE_IMPORT(library, archive_write_close);
  KVMCORE_IMPORT(library, archive_write_data);
  KVMCORE_IMPORT(library, archive_write_free);
  KVMCORE_IMPORT(library, archive_write_header);
  KVMCORE_IMPORT(library, archive_write_new);
  KVMCORE_IMPORT(library, archive_write_open);
  KVMCORE_IMPORT(library, archive_write_set_bytes_in_last_block);
  KVMCORE_IMPORT(library, archive_write_set_bytes_per_block);
  KVMCORE_IMPORT(library, archive_write_set_format_pax_restricted);
  KVMCORE_IMPORT(library, archive_write_set_options);
};

struct EntryDeleter {
  void operator()(archive_entry* entry) const { Libarchive::Get().archive_entry_free(entry); }
};
using OwnedEntry = std::unique_ptr<archive_entry, EntryDeleter>;

// While it lives, this thread's names are only bytes. In a UTF-8 locale libarchive would normalize
// them.
class NamesAsBytes {
 public:
  NamesAsBytes() = default;
  NamesAsBytes(const NamesAsBytes&) = delete;
  NamesAsBytes& operator=(const NamesAsBytes&) = delete;
  ~NamesAsBytes() {
    uselocale(former_);
    freelocale(plain_);
  }

 private:
  locale_t plain_ = newlocale(LC_ALL_MASK, "C", nullptr);
  locale_t former_ = uselocale(plain_);
};

}  // namespace kvmcore::sandbox
