// The flags of `vmm snapshot`.
#include "flags.h"
#include "snapshot_commands.h"

namespace vmm {

void AddSnapshotName(CLI::App& app, SnapshotName& name) {
  app.add_option("DIR", name.path, "The snapshot, or its URL in a store")
      ->check(PathOrUrl())
      ->required();
  app.add_option("--memory-file", name.memory_file,
                 "Its memory, if DIR is a state file from Firecracker's route")
      ->type_name("FILE")
      ->check(FileName());
  AddStoreFlags(app, name.store);
}

void AddSnapshot(CLI::App& app, int& status) {
  const auto name = std::make_shared<SnapshotName>();
  const auto to = std::make_shared<SnapshotName>();
  CLI::App& snapshot =
      *app.add_subcommand("snapshot", "Look at snapshots, flatten them, and keep them in a store")
           ->require_subcommand(1);
  const auto add = [&](const char* verb, const char* help, int (*act)(const SnapshotName&, bool)) {
    CLI::App& command = *snapshot.add_subcommand(verb, help);
    AddSnapshotName(command, *name);
    const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
    command.callback([=, &status] { status = act(*name, json->count() != 0); });
  };
  add("info", "Say what a snapshot holds and needs", ShowSnapshot);
  add("verify", "Read and check all of it, and its parents", VerifySnapshot);

  const auto what = std::make_shared<DiskExport>();
  CLI::App& export_disk =
      *snapshot.add_subcommand("export-disk", "Write a disk that it holds as a raw image");
  AddSnapshotName(export_disk, *name);
  export_disk.add_option("FILE", what->file, "A new file for the image")
      ->check(FileName())
      ->required();
  export_disk.add_option("--disk", what->id, "Which disk, if it holds several")->type_name("ID");
  export_disk.add_option("--base", what->base, "The disk's base image, if that has moved")
      ->type_name("FILE")
      ->check(FileName());
  export_disk.callback([=, &status] { status = ExportDisk(*name, *what); });

  CLI::App& merge =
      *snapshot.add_subcommand("merge", "Write a diff and its parents as one snapshot");
  AddSnapshotName(merge, *name);
  merge.add_option("TO", to->path, "The directory for it, which may be DIR")
      ->check(NotAUrl())
      ->required();
  const CLI::Option* raw =
      merge.add_flag("--raw")->description("As a sparse image, and not packed");
  merge.callback([=, &status] {
    status = MergeSnapshot(
        *name, *to,
        raw->count() != 0 ? kvmcore::MemoryFormat::kRaw : kvmcore::MemoryFormat::kPacked);
  });

  AddStoreCommands(snapshot, status);
}

}  // namespace vmm
