// Each page has one place in the file, at its own offset. So the file needs no index, neighbours
// stay together for read-ahead, and it never outgrows the memory however often pages are evicted.
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <utility>

#include "base/file.h"
#include "base/status.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore {
namespace {

class SwapFile final : public PageStore {
 public:
  SwapFile(Fd fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  absl::Status Read(uint64_t offset, std::span<std::byte> pages) override {
    return ReadAll(fd(), name_, offset, pages);
  }

  absl::Status Write(uint64_t offset, std::span<const std::byte> pages) override {
    const absl::Status status = WriteAll(fd(), name_, offset, pages);
    return status.ok() ? status
                       : WithCure(status, "swap needs a disk with room for the guest's memory");
  }

  void Forget(uint64_t offset, uint64_t size) override {
    // A file system that cannot punch holes keeps the blocks, for the pages' next eviction.
    fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(size));
  }

  int fd() const override { return fd_.get(); }

 private:
  const Fd fd_;
  const std::string name_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<PageStore>> CreateSwapFile(const std::filesystem::path& directory) {
  constexpr std::string_view kCure = "choose a writable swap directory on a local disk";
  std::string name = "the swap file in " + Quote(directory.native());
  struct statfs file_system{};
  if (statfs(directory.c_str(), &file_system) == 0 &&
      (file_system.f_type == TMPFS_MAGIC || std::cmp_equal(file_system.f_type, RAMFS_MAGIC))) {
    return InvalidArgument("{} would itself be in memory; {}", name, kCure);
  }
  Fd fd(open(directory.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_DIRECT | O_CLOEXEC, 0600));
  if (!fd) return WithCure(ErrnoError("cannot create {}", name), kCure);
  return std::make_shared<SwapFile>(std::move(fd), std::move(name));
}

}  // namespace kvmcore
