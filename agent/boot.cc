// The first disk has the root. If its file system cannot be written, it gets an overlay on the
// second.
#include "boot.h"

#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "system.h"

namespace agent {
namespace {

constexpr auto kNewRoot = "/new-root";
constexpr auto kImage = "/image";

// One that this machine has no use for may refuse to load. Each is removed, to free its memory.
void LoadModules() {
  for (const std::string& name : Split(ReadFile("/modules/order"), '\n')) {
    const std::string path = "/modules/" + name;
    const Fd module(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (name.empty() || !module) continue;
    syscall(SYS_finit_module, module.get(), "", 0);
    unlink(path.c_str());
  }
}

void AwaitDisk(const char* device) {
  for (int tries = 0; tries < 1000 && access(device, F_OK) != 0; ++tries) usleep(10'000);
  Check(access(device, F_OK), std::string("the kernel has no driver for the disk ") + device);
}

bool TryToMountRoot(const std::string& device, bool is_a_partition) {
  for (const char* type : {"squashfs", "ext4", "erofs", "xfs", "btrfs"}) {
    if (mount(device.c_str(), kImage, type, MS_SILENT | MS_NOATIME, nullptr) != 0) continue;
    const bool is_a_root = access((std::string(kImage) + "/etc").c_str(), F_OK) == 0;
    if (is_a_root || !is_a_partition) return true;
    umount(kImage);
    break;
  }
  return false;
}

void MountImage() {
  constexpr int kLastPartition = 16;
  AwaitDisk("/dev/vda");
  MakeDirectory(kImage);
  if (TryToMountRoot("/dev/vda", /*is_a_partition=*/false)) return;
  for (int number = 1; number <= kLastPartition; ++number) {
    if (TryToMountRoot("/dev/vda" + std::to_string(number), /*is_a_partition=*/true)) return;
  }
  throw wire::Error(EINVAL,
                    "the image has no root file system that this kernel knows, such as ext4");
}

void MountRoot() {
  MountImage();
  struct statvfs file_system{};
  struct stat top{};
  Check(statvfs(kImage, &file_system) | stat(kImage, &top), "cannot read the image");
  if ((file_system.f_flag & ST_RDONLY) == 0) {
    Mount(kImage, kNewRoot, nullptr, MS_MOVE);
    return;
  }

  AwaitDisk("/dev/vdb");
  Mount("/dev/vdb", "/scratch", "ext4", MS_NOATIME, "noinit_itable,nobarrier,discard");
  MakeDirectory("/scratch/upper");
  MakeDirectory("/scratch/work");
  Check(chown("/scratch/upper", top.st_uid, top.st_gid) | chmod("/scratch/upper", top.st_mode),
        "cannot write the scratch disk");
  // The index keeps hard links together when one is written.
  Mount("overlay", kNewRoot, "overlay", 0,
        "lowerdir=/image,upperdir=/scratch/upper,workdir=/scratch/work,index=on,redirect_dir=on");
}

void EnterRoot() {
  Check(chdir(kNewRoot), "cannot enter the root");
  for (const std::string name : {"dev", "proc", "sys"}) Mount("/" + name, name, nullptr, MS_MOVE);
  Check(mount(".", "/", nullptr, MS_MOVE, nullptr), "cannot enter the root");
  Check(chroot(".") | chdir("/"), "cannot enter the root");
}

void FurnishRoot() {
  Mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  Mount("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV);
  mount("cgroup2", "/sys/fs/cgroup", "cgroup2", 0, nullptr);  // A kernel may lack it.
  for (const auto& [link, number] :
       {std::pair("fd", ""), {"stdin", "/0"}, {"stdout", "/1"}, {"stderr", "/2"}}) {
    const std::string path = std::string("/dev/") + link;
    Check(symlink((std::string("/proc/self/fd") + number).c_str(), path.c_str()),
          "cannot make " + path);
  }
  if (mkdir("/tmp", 0) == 0) chmod("/tmp", S_ISVTX | ACCESSPERMS);
  MakeDirectory("/etc");
}

}  // namespace

void Mount(const std::string& source, const std::string& target, const char* type, uint64_t flags,
           const char* options) {
  MakeDirectory(target);
  Check(mount(source.c_str(), target.c_str(), type, flags, options),
        "cannot mount " + source + " on " + target);
}

void Boot() {
  umask(S_IWGRP | S_IWOTH);
  Mount("devtmpfs", "/dev", "devtmpfs", MS_NOSUID);
  Mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  Mount("sysfs", "/sys", "sysfs", MS_NOSUID | MS_NODEV | MS_NOEXEC);
  LoadModules();
  MountRoot();
  EnterRoot();
  FurnishRoot();
}

}  // namespace agent
