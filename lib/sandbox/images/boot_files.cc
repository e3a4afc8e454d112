#include "sandbox/images/boot_files.h"

#include <sys/stat.h>

#include "base/bits.h"
#include "base/file.h"
#include "base/status.h"
#include "sandbox/tool.h"

// From agent_program.cc, which the build writes.
extern "C" const char kvmcore_agent_program[];  // NOLINT(*-avoid-c-arrays)
extern "C" const uint64_t kvmcore_agent_size;

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;

// Linux's Documentation/driver-api/early-userspace/buffer-format.rst
void AddToInitrd(const std::string& name, uint32_t mode, std::string_view contents,
                 std::string& initrd) {
  const auto pad = [&] { initrd.resize(AlignUp(initrd.size(), 4)); };
  pad();
  initrd += "070701";
  // The inode, mode, owner, group, links, date, size, four device numbers, name's size and
  // checksum.
  for (const uint64_t field : std::array<uint64_t, 13>{0, mode, 0, 0, 1, 0, contents.size(), 0, 0,
                                                       0, 0, name.size() + 1, 0}) {
    initrd += fmt::format("{:08x}", field);
  }
  initrd += name + '\0';
  pad();
  initrd += contents;
  pad();
}

// Linux unpacks one archive after another. `base` may be empty.
absl::StatusOr<fs::path> MakeInitrd(const Shelf& shelf, const fs::path& base) {
  std::string description = NameFor(AgentProgram());
  if (!base.empty()) {
    ASSIGN_OR_RETURN(const std::string of_base, DescribeFile(base));
    description += of_base;
  }
  return shelf.Provide(NameFor(description) + ".initrd", [&](const fs::path& draft) {
    std::string initrd;
    if (!base.empty()) {
      ASSIGN_OR_RETURN(initrd, ReadWholeFile("initrd", base, 2_GiB));
    }
    AddToInitrd("init", S_IFREG | 0755, AgentProgram(), initrd);
    AddToInitrd("TRAILER!!!", 0, "", initrd);
    return WriteFile(draft, initrd);
  });
}

}  // namespace

std::string_view AgentProgram() { return {kvmcore_agent_program, kvmcore_agent_size}; }

absl::Status ChooseBootFiles(const Shelf& shelf, MachineConfig& machine) {
  if (machine.kernel.empty()) {
    std::error_code missing;
    // The link is followed once, so that the two belong together even while `vmm setup` runs.
    const fs::path guest = canonical(shelf.path() / "guest", missing);
    if (missing) {
      return FailedPrecondition("{} has no default guest yet; run vmm setup, or give a kernel",
                                Quote(shelf.path().native()));
    }
    if (!machine.initrd.empty())
      return InvalidArgument("an initrd of your own needs its kernel too");
    machine.kernel = guest / "kernel";
    machine.initrd = guest / "modules";
  }
  ASSIGN_OR_RETURN(machine.initrd, MakeInitrd(shelf, machine.initrd));
  return absl::OkStatus();
}

// Its ids and its date are fixed, so that every host makes the same one.
absl::StatusOr<fs::path> MakeScratchDisk(const Shelf& shelf) {
  constexpr auto kId = "6b766d63-6f72-4500-8000-000000000001";
  const auto make = [&](const fs::path& draft) {
    const fs::path image = draft.parent_path() / "image";
    RETURN_IF_ERROR(Tool::Run(
        {.command = {"sh", "-c", R"(E2FSPROGS_FAKE_TIME=1000000000 PATH=$PATH:/usr/sbin exec "$@")",
                     "sh", "mkfs.ext4", "-q", "-m", "0", "-O",
                     "^has_journal,^resize_inode,sparse_super2", "-U", kId, "-E",
                     fmt::format("hash_seed={},lazy_itable_init=1,nodiscard,num_backup_sb=0", kId),
                     image, "32G"},
         .package = "dash"}));
    ASSIGN_OR_RETURN(const fs::path kept, shelf.KeepImage(image, ".ext4"));
    return WriteFile(draft, kept.filename().native());
  };
  for (const bool again : {false, true}) {
    ASSIGN_OR_RETURN(const fs::path record, shelf.Provide("scratch-disk", make, again));
    fs::path image = shelf.path() / ReadWholeFile("record", record, 1_KiB).value_or("none");
    if (access(image.c_str(), F_OK) == 0) return image;
  }
  return FailedPrecondition("something keeps removing files from {}", Quote(shelf.path().native()));
}

}  // namespace kvmcore::sandbox
