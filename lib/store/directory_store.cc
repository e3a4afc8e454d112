#include "store/directory_store.h"

#include <fcntl.h>

#include "base/file.h"
#include "snapshot/format.h"
#include "snapshot/partial_file.h"
#include "store/bytes.h"
#include "store/layout.h"

namespace kvmcore::store {
namespace {

namespace fs = std::filesystem;

class DirectoryStore final : public ObjectStore {
 public:
  explicit DirectoryStore(fs::path root) : root_(std::move(root)) {}

  std::string location() const override { return "directory " + Quote(root_.native()); }

  absl::StatusOr<std::string> Get(const std::string& key, uint64_t offset, uint64_t size,
                                  const std::stop_token& /*stop*/) override {
    const std::string name = Quote((root_ / key).native());
    const Fd file(open((root_ / key).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    struct stat info{};
    if (!file || fstat(file.get(), &info) != 0) return ErrnoError("cannot open {}", name);
    const uint64_t end = info.st_size;
    std::string bytes(std::min(size, end - std::min(end, offset)), '\0');
    RETURN_IF_ERROR(ReadAll(file.get(), name, offset, RoomIn(bytes)));
    return bytes;
  }

  // It is written where no listing of its own folder can see it.
  absl::Status Put(const std::string& key, std::string_view bytes,
                   const std::stop_token& /*stop*/) override {
    const fs::path path = root_ / key;
    RETURN_IF_ERROR(Make(path.parent_path()));
    RETURN_IF_ERROR(Make(root_ / kScratchFolder));
    ASSIGN_OR_RETURN(const snapshot::Id id, snapshot::NewId());
    ASSIGN_OR_RETURN(const auto file,
                     snapshot::PartialFile::Create(root_ / kScratchFolder / snapshot::Hex(id)));
    RETURN_IF_ERROR(file->Write(0, SpanOf(bytes)));
    RETURN_IF_ERROR(file->Sync());
    RETURN_IF_ERROR(file->MoveTo(path));
    file->Keep();
    return file->SyncName();
  }

  absl::StatusOr<std::vector<ObjectInfo>> List(const std::string& folder,
                                               const std::stop_token& /*stop*/) override {
    std::vector<ObjectInfo> objects;
    std::error_code error;
    for (fs::directory_iterator item(root_ / folder, error), end; item != end;
         item.increment(error)) {
      struct stat info{};
      if (stat(item->path().c_str(), &info) != 0 && errno != ENOENT) {
        return ErrnoError("cannot examine {}", Quote(item->path().native()));
      }
      const bool is_gone_or_no_file = !S_ISREG(info.st_mode);
      if (is_gone_or_no_file) continue;
      const std::chrono::nanoseconds modified(ModificationTime(info));
      if (objects.size() == kMaxListedObjects) {
        return OutOfRange("{} has over {} objects in {}", location(), kMaxListedObjects, folder);
      }
      objects.push_back({.key = folder + item->path().filename().native(),
                         .modified = std::chrono::system_clock::time_point(modified)});
    }
    if (!error || error == std::errc::no_such_file_or_directory) return objects;
    return ErrnoStatus(error.value(), "cannot list " + Quote((root_ / folder).native()));
  }

  absl::Status Delete(const std::string& key, const std::stop_token& /*stop*/) override {
    if (unlink((root_ / key).c_str()) == 0 || errno == ENOENT) return absl::OkStatus();
    return ErrnoError("cannot remove {}", Quote((root_ / key).native()));
  }

 private:
  static absl::Status Make(const fs::path& directory) {
    std::error_code error;
    create_directories(directory, error);
    if (!error) return absl::OkStatus();
    return ErrnoStatus(error.value(), "cannot create " + Quote(directory.native()));
  }

  const fs::path root_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ObjectStore>> OpenDirectoryStore(const fs::path& path) {
  std::error_code error;
  fs::path root = absolute(path, error);
  if (!error) root = weakly_canonical(root / ".", error);
  if (error) return ErrnoStatus(error.value(), "cannot use directory " + Quote(path.native()));
  // With or without a last slash, it must have the same location.
  return std::make_shared<DirectoryStore>(root.has_filename() ? root : root.parent_path());
}

}  // namespace kvmcore::store
