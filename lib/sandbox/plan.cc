#include "sandbox/plan.h"

#include "machine/config_rules.h"
#include "sandbox/agent_line.h"
#include "sandbox/images/boot_files.h"
#include "sandbox/images/root_image.h"
#include "sandbox/remote_command.h"
#include "sandbox/share.h"

namespace kvmcore::sandbox {
namespace {

// The first gets an overlay even if the guest cannot write to it, since a restore then refuses any
// other image in its place.
absl::StatusOr<std::vector<DiskConfig>> DisksOver(const Shelf& shelf, const RootImage& root) {
  ASSIGN_OR_RETURN(const std::filesystem::path scratch, MakeScratchDisk(shelf));
  return std::vector<DiskConfig>{{.path = root.path, .id = "root", .overlay = true},
                                 {.path = scratch, .id = "scratch", .overlay = true}};
}

absl::Status CheckBeforeLongWork(const SandboxConfig& config) {
  RETURN_IF_ERROR(CheckHostName(config.hostname));
  RETURN_IF_ERROR(CheckEnvironment(config.environment));
  for (const Share& share : config.shares) {
    if (share.guest.starts_with('/') && share.guest.find_first_not_of("/.") != std::string::npos)
      continue;
    return InvalidArgument(
        "a share goes on an absolute path below the guest's root, and {} is none",
        Quote(share.guest));
  }
  return absl::OkStatus();
}

wire::Fields FirstWordsTo(const SandboxConfig& config, const ImageConfig& image) {
  wire::Fields fields;
  fields.Add("hostname", config.hostname).Add("up", "lo");
  fields.AddEach("variable", image.environment).AddEach("variable", config.environment);
  fields.Add("user", config.user.empty() ? image.user : config.user);
  fields.Add("directory", config.directory.empty() ? image.directory : config.directory);

  const std::vector<NetworkConfig>& cards = config.machine.networks;
  for (size_t i = 0; i < cards.size(); ++i) fields.Add("up", fmt::format("eth{}", i));
  if (!cards.empty() && std::holds_alternative<UserNetwork>(cards[0].backend))
    fields.Add("user-network", 1);
  return fields;
}

absl::Status AddShares(const std::vector<Share>& shares, Plan& plan) {
  for (const Share& share : shares) {
    const std::string tag = fmt::format("share{}", &share - shares.data());
    ASSIGN_OR_RETURN(plan.machine.devices.emplace_back(), OpenShare(share, tag));
    plan.set_up.Add("share",
                    fmt::format("{}:{}:{}", tag, share.read_only ? "ro" : "rw", share.guest));
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> MakePlan(const SandboxConfig& config) {
  RETURN_IF_ERROR(CheckBeforeLongWork(config));
  ASSIGN_OR_RETURN(const Shelf shelf, Shelf::Open(config.image_directory));
  MachineConfig machine = config.machine;
  RETURN_IF_ERROR(ChooseBootFiles(shelf, machine));
  ASSIGN_OR_RETURN(const RootImage root, RootImage::For(shelf, config));
  ASSIGN_OR_RETURN(const std::vector<DiskConfig> disks, DisksOver(shelf, root));
  machine.disks.insert(machine.disks.begin(), disks.begin(), disks.end());
  machine.vsock = machine.vsock.value_or(VsockConfig());
  machine.vsock->has_agent = true;
  if (!machine.cmdline) {
    ASSIGN_OR_RETURN(const MachineConfig usual, Complete(machine, absl::UnknownError("not asked")));
    machine.cmdline = usual.cmdline.value_or("") + " quiet";
  }

  const auto console = std::make_shared<ConsoleTail>();
  machine.console.on_output = [console, next = machine.console.on_output](std::string_view text) {
    console->Add(text);
    if (next) next(text);
  };
  Plan plan = {.machine = std::move(machine),
               .image = root.config,
               .set_up = FirstWordsTo(config, root.config),
               .console = console};
  RETURN_IF_ERROR(AddShares(config.shares, plan));
  return plan;
}

}  // namespace

absl::StatusOr<Plan> Plan::For(const SandboxConfig& config) {
  return Catching([&] { return MakePlan(config); });
}

absl::Status Plan::SetUp(const AgentClient& agent) const {
  return console->Explain(agent.SetUp(set_up));
}

absl::Status PutRootDisksFirst(const SandboxConfig& sandbox, MachineConfig& config) {
  if (sandbox.root.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Shelf shelf, Shelf::Open(sandbox.image_directory));
  ASSIGN_OR_RETURN(const RootImage root, RootImage::For(shelf, sandbox));
  ASSIGN_OR_RETURN(const std::vector<DiskConfig> first, DisksOver(shelf, root));
  config.disks.insert(config.disks.begin(), first.begin(), first.end());
  return absl::OkStatus();
}

}  // namespace kvmcore::sandbox
