// `vmm setup`, which hands over to set-up-guest.sh.
#include "arch/arch.h"
#include "base/status.h"
#include "commands.h"
#include "sandbox/images/shelf.h"
#include "sandbox/sandbox_flags.h"
#include "set_up_guest_generated.h"

namespace vmm {
namespace {

int SetUpGuest(const std::filesystem::path& directory, const std::filesystem::path& package) {
  const auto shelf = kvmcore::sandbox::Shelf::Open(directory);
  if (!shelf.ok()) return Fail(shelf.status());
  const char* architecture =
      kvmcore::arch::Name() == std::string_view("x86_64") ? "amd64" : "arm64";
  const std::string file = package.empty() ? "" : absolute(package).native();
  execlp("sh", "sh", "-c", kSetUpGuestScript, "vmm", shelf->path().c_str(), architecture,
         file.c_str(), nullptr);
  return Fail(kvmcore::ErrnoError("cannot run sh"));
}

}  // namespace

void AddSetUp(CLI::App& app, int& status) {
  const auto directory = std::make_shared<std::filesystem::path>();
  const auto package = std::make_shared<std::filesystem::path>();
  CLI::App& set_up =
      *app.add_subcommand("setup", "Fetch the default guest's kernel, or a newer one");
  set_up
      .add_option("--image-dir", *directory, "Where it is kept (default ~/.cache/kvmcore/images)")
      ->type_name("DIR")
      ->check(FileName());
  set_up.add_option("--package", *package, "Debian's package of it, in the place of a download")
      ->type_name("FILE")
      ->check(CLI::ExistingFile.description(""));
  set_up.callback([=, &status] { status = SetUpGuest(*directory, *package); });
}

}  // namespace vmm
