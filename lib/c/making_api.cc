// The functions that make machines, and those that save or move one.
#include "base/file.h"
#include "c/boundary.h"
#include "c/handle.h"
#include "c/snapshots.h"

namespace kvmcore::c {
namespace {

constexpr size_t kMaxChildrenOfACall = 1024;

absl::Status HandOut(GuestOr guest, const Settings& settings, kvmcore_machine** machine) {
  RETURN_IF_ERROR(guest.status());
  *machine = new kvmcore_machine(*std::move(guest), settings);
  return absl::OkStatus();
}

absl::StatusOr<Settings> SettingsOfChildren(kvmcore_machine& parent,
                                            const kvmcore_options* options) {
  const auto is_the_program = [](const Option& option) { return option.name == "vmm"; };
  if (options != nullptr && std::ranges::any_of(options->list, is_the_program)) {
    return InvalidArgument("a fork takes no option vmm, as children run where their parent does");
  }
  const MutexLock lock(parent.mutex);
  OptionReader reader(options, parent.heritage);
  return Settings::Read(reader, Origin::kFork);
}

}  // namespace

extern "C" {

kvmcore_error* kvmcore_machine_create(const kvmcore_options* options, kvmcore_machine** machine) {
  return Call(__func__, {machine}, options, [&]() -> absl::Status {
    OptionReader reader(options);
    ASSIGN_OR_RETURN(const Settings settings, Settings::Read(reader, Origin::kBoot));
    return HandOut(settings.vmm.empty() ? BootHere(settings) : BootInVmm(settings), settings,
                   machine);
  });
}

kvmcore_error* kvmcore_machine_restore(const char* snapshot, const kvmcore_options* options,
                                       kvmcore_machine** machine) {
  return Call(__func__, {snapshot, machine}, options, [&]() -> absl::Status {
    OptionReader reader(options);
    ASSIGN_OR_RETURN(const Settings settings, Settings::Read(reader, Origin::kRestore));
    const auto restore = settings.vmm.empty() ? RestoreHere : RestoreInVmm;
    return HandOut(restore(snapshot, settings), settings, machine);
  });
}

kvmcore_error* kvmcore_machine_fork(kvmcore_machine* parent, size_t count,
                                    const kvmcore_options* options, kvmcore_machine** children) {
  return CallOnGuest(__func__, parent, {children}, options, [&](Guest& guest) -> absl::Status {
    if (count < 1 || count > kMaxChildrenOfACall) {
      return InvalidArgument("a fork makes 1 to {} children, not {}", kMaxChildrenOfACall, count);
    }
    ASSIGN_OR_RETURN(const Settings settings, SettingsOfChildren(*parent, options));
    if (count > 1 && settings.machine().swap) {
      return InvalidArgument("children cannot share a swap of your own; fork them one at a time");
    }
    if (count > 1 && !settings.api_socket.empty()) {
      return InvalidArgument("children cannot share an api-sock; fork them one at a time");
    }
    ASSIGN_OR_RETURN(Guest::Children guests, guest.Fork(count, settings));

    std::vector<std::unique_ptr<kvmcore_machine>> handles;
    for (std::unique_ptr<Guest>& child : guests) {
      handles.push_back(std::make_unique<kvmcore_machine>(std::move(child), settings));
    }
    for (size_t i = 0; i < count; ++i) children[i] = handles[i].release();
    return absl::OkStatus();
  });
}

kvmcore_error* kvmcore_machine_receive(int socket, const kvmcore_options* options,
                                       kvmcore_machine** machine) {
  return Call(__func__, {machine}, options, [&]() -> absl::Status {
    OptionReader reader(options);
    const std::string snapshot = reader.Path("snapshot").value_or("");
    ReceiveOptions receive;
    receive.patience = reader.Time("patience").value_or(receive.patience);
    ASSIGN_OR_RETURN(const Settings settings, Settings::Read(reader, Origin::kArrival));
    ASSIGN_OR_RETURN(Fd connection, DuplicateOf(socket, "the socket"));
    return HandOut(ReceiveHere(std::move(connection), snapshot, receive, settings), settings,
                   machine);
  });
}

// A failure after the hand-over must say so, even if the caller has cancelled meanwhile.
kvmcore_error* kvmcore_machine_migrate(kvmcore_machine* machine, int socket,
                                       const kvmcore_options* options) {
  bool is_handed_over = false;
  kvmcore_error* error =
      CallOnGuest(__func__, machine, {}, nullptr, [&](Guest& guest) -> absl::Status {
        OptionReader reader(options);
        MigrateOptions move = {.cancel = reader.cancel()};
        move.max_pause = reader.Time("max-pause").value_or(move.max_pause);
        move.post_copy = reader.Flag("post-copy");
        move.patience = reader.Time("patience").value_or(move.patience);
        RETURN_IF_ERROR(reader.Finish());
        ASSIGN_OR_RETURN(Machine* const local, guest.InThisProcess("a migration over your socket"));
        ASSIGN_OR_RETURN(Fd connection, DuplicateOf(socket, "the socket"));
        absl::Status moved = local->Migrate(std::move(connection), move);
        const MigrationStatus status = local->migration();
        is_handed_over = status.is_handed_over && !status.is_incoming;
        return moved;
      });
  return is_handed_over ? WithCode(error, KVMCORE_HANDED_OVER) : error;
}

kvmcore_error* kvmcore_machine_take_back(kvmcore_machine* machine) {
  return CallOnGuest(__func__, machine, {}, nullptr, [&](Guest& guest) -> absl::Status {
    ASSIGN_OR_RETURN(Machine* const local, guest.InThisProcess("taking a guest back"));
    return local->TakeBack();
  });
}

kvmcore_error* kvmcore_machine_save(kvmcore_machine* machine, const char* directory,
                                    const kvmcore_options* options) {
  return CallOnGuest(__func__, machine, {directory}, options, [&](Guest& guest) -> absl::Status {
    OptionReader reader(options);
    const SaveOptions save = {
        .format = reader.Flag("raw") ? MemoryFormat::kRaw : MemoryFormat::kPacked,
        .diff = reader.Flag("diff"),
        .with_disks = reader.Flag("with-disks"),
        .live = reader.Flag("live"),
        .cancel = reader.cancel()};
    RETURN_IF_ERROR(reader.Finish());
    RETURN_IF_ERROR(FilesToWriteIn(directory).status());
    return guest.Save(directory, save);
  });
}

}  // extern "C"
}  // namespace kvmcore::c
