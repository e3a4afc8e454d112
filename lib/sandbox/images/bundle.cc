#include "sandbox/images/bundle.h"

#include <fcntl.h>

#include "base/file.h"
#include "kvmcore/base/units.h"
#include "sandbox/images/entry_reader.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxMembers = 100'000;
constexpr uint64_t kMaxBundleSize = 256_GiB;

std::string NormalName(const fs::path& name) { return name.relative_path().lexically_normal(); }

// Any root file system has one of these at its top, and mostly among its first entries.
bool IsOfARoot(const std::string& name) {
  constexpr std::array<std::string_view, 6> kUsual = {"bin", "etc", "lib", "sbin", "usr", "var"};
  return std::ranges::count(kUsual, name.substr(0, name.find('/'))) != 0;
}

absl::Status CopyMember(EntryReader& reader, const fs::path& path, uint64_t& total) {
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return ErrnoError("cannot create {}", Quote(path.native()));
  for (uint64_t done = 0;;) {
    ASSIGN_OR_RETURN(const std::string_view bytes, reader.ReadSome());
    if (bytes.empty()) return absl::OkStatus();
    total += bytes.size();
    if (total > kMaxBundleSize)
      return OutOfRange("an image holds at most {}", FormatSize(kMaxBundleSize));
    RETURN_IF_ERROR(
        WriteAll(file.get(), Quote(path.native()), done, std::as_bytes(std::span(bytes))));
    done += bytes.size();
  }
}

}  // namespace

// False as soon as it turns out to be a root.
absl::StatusOr<bool> Bundle::Unpack(const fs::path& archive, const fs::path& work) {
  const Libarchive& lib = Libarchive::Get();
  ASSIGN_OR_RETURN(const auto reader, EntryReader::Open(archive));
  uint64_t total = 0;
  for (size_t count = 0; count < kMaxMembers; ++count) {
    ASSIGN_OR_RETURN(const std::optional<EntryReader::Entry> entry, reader->Next());
    if (!entry) return true;
    const std::string name = NormalName(entry->path);
    if (IsOfARoot(name)) return false;

    if (const char* link = lib.archive_entry_symlink(entry->attributes)) {
      links_[name] = NormalName(fs::path(name).parent_path() / link);
    } else if (!entry->hard_link.empty()) {
      links_[name] = NormalName(entry->hard_link);
    } else if (lib.archive_entry_filetype(entry->attributes) == AE_IFREG) {
      members_[name] = work / fmt::format("member-{}", count);
      RETURN_IF_ERROR(CopyMember(*reader, members_[name], total));
    }
  }
  return false;
}

absl::StatusOr<std::optional<Bundle>> Bundle::Open(const fs::path& path, const fs::path& work) {
  Bundle bundle;
  std::error_code ignored;
  if (is_directory(path, ignored)) {
    bundle.directory_ = path;
    for (fs::directory_iterator item(path, ignored), end; item != end; item.increment(ignored)) {
      if (IsOfARoot(item->path().filename())) return std::nullopt;
    }
  } else {
    ASSIGN_OR_RETURN(const bool may_be_one, bundle.Unpack(path, work));
    if (!may_be_one) return std::nullopt;
  }
  if (bundle.Has("oci-layout") || bundle.Has("manifest.json")) return bundle;
  return std::nullopt;
}

absl::StatusOr<fs::path> Bundle::Find(const std::string& name) const {
  absl::Status missing = NotFound("it lacks its file {}", Quote(name.substr(0, 200)));
  std::string normal = NormalName(name);
  if (directory_.empty()) {
    if (links_.contains(normal)) normal = links_.at(normal);
    if (!members_.contains(normal)) return missing;
    return members_.at(normal);
  }
  // A link could otherwise put any of the user's archives in the guest.
  std::error_code error;
  fs::path real = canonical(directory_ / normal, error);
  const bool is_inside = !error && real.native().starts_with((directory_ / "").native());
  if (!is_inside || !is_regular_file(real, error)) return missing;
  return real;
}

}  // namespace kvmcore::sandbox
