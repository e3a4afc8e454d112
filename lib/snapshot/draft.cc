#include "snapshot/draft.h"

#include "snapshot/disk_files.h"
#include "snapshot/memory_file.h"
#include "snapshot/working_set_file.h"

namespace kvmcore::snapshot {
namespace {

// With links followed, since renaming would replace them.
absl::StatusOr<std::filesystem::path> Prepare(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path real = absolute(path, error);
  if (!error) real = weakly_canonical(real, error);
  if (!error) create_directories(real.parent_path(), error);
  if (error) return ErrnoStatus(error.value(), "cannot create " + Quote(path.native()));
  return real;
}

absl::Status CheckChain(const MemoryPlan& plan, const std::filesystem::path& path) {
  const std::string name = Quote(path.native());
  if (std::ranges::count(plan.needed, path, &Ancestor::path) != 0) {
    return InvalidArgument("a diff needs {}; save elsewhere, or remove or merge the diff first",
                           name);
  }
  if (plan.parents.size() == kMaxChainFiles) {
    return FailedPrecondition("a chain has at most {} snapshots; take a full one", kMaxChainFiles);
  }
  if (std::ranges::count(plan.parents, path, &Ancestor::path) == 0) return absl::OkStatus();
  return FailedPrecondition("a diff cannot replace {}, which it needs; save it elsewhere", name);
}

// If a kill came after the state was renamed, that snapshot counts, and its memory gets its name.
void FinishKilledSave(const SnapshotFiles& paths) {
  const std::optional<Label> current = ReadLabel(paths.state, kStateMagic);
  if (!current) return;
  std::error_code ignored;
  rename(InterimPath(paths.memory, current->id), paths.memory, ignored);

  // Under this name there may be someone's copy, so it is taken only if the snapshot needs it.
  const std::filesystem::path former = FormerInterimPath(paths.memory, current->id);
  const auto is_its_memory = [&](const std::filesystem::path& path) {
    return MemoryFile::OpenExactly("memory file", path, current->id, {}).ok();
  };
  if (is_its_memory(former) && !is_its_memory(paths.memory)) rename(former, paths.memory, ignored);
}

void RemoveWhatAKillLeft(const SnapshotFiles& paths, const Id& killed) {
  unlink(InterimPath(paths.memory, killed).c_str());
  const std::optional<Label> current = ReadLabel(paths.state, kStateMagic);
  const bool was_merging_in_place = current && current->id == killed;
  if (!was_merging_in_place) RemoveDiskFiles(paths.state, killed);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Draft>> Draft::Begin(const SnapshotFiles& files, MemoryPlan plan) {
  SnapshotFiles paths;
  ASSIGN_OR_RETURN(paths.state, Prepare(files.state));
  ASSIGN_OR_RETURN(paths.memory, Prepare(files.memory));
  if (paths.state == paths.memory) return InvalidArgument("state and memory need a file each");
  RETURN_IF_ERROR(CheckChain(plan, paths.memory));
  RETURN_IF_ERROR(CheckChain(plan, paths.state));

  // If a kill came before the state was renamed, only its partial file knows which memory to
  // remove.
  const std::optional<Label> killed = ReadLabel(PartialFile::PathFor(paths.state), kStateMagic);
  ASSIGN_OR_RETURN(auto state_file, PartialFile::Create(paths.state));
  ASSIGN_OR_RETURN(auto memory_file, PartialFile::Create(paths.memory));
  FinishKilledSave(paths);
  if (killed) RemoveWhatAKillLeft(paths, killed->id);
  return std::unique_ptr<Draft>(
      new Draft(std::move(paths), std::move(plan), std::move(state_file), std::move(memory_file)));
}

absl::StatusOr<Sink*> Draft::AddDisk(uint32_t number, const MemoryPlan& plan) {
  ASSIGN_OR_RETURN(auto file,
                   PartialFile::Create(fmt::format("{}.disk{}", paths_.state.native(), number)));
  return &disks_.try_emplace(number, std::move(file), plan).first->second.writer;
}

// When a snapshot is merged in place, each file takes the name of one with the same contents, and
// must then stay whatever happens.
absl::Status Draft::FinishDisks(const Id& id, bool replaces_itself) {
  for (auto& [number, disk] : disks_) {
    const std::filesystem::path path = DiskPath(paths_.state, number, id);
    RETURN_IF_ERROR(disk.writer.Finish(path, DiskId(number, id)).status());
    RETURN_IF_ERROR(disk.file->Sync());
    RETURN_IF_ERROR(disk.file->MoveTo(path));
    if (replaces_itself) disk.file->Keep();
    RETURN_IF_ERROR(disk.file->SyncName());
  }
  return absl::OkStatus();
}

absl::StatusOr<Lineage> Draft::Commit(State state) {
  if (state.contents.size() > kMaxStateSize) {
    return OutOfRange("the machine's state is over {}", FormatSize(kMaxStateSize));
  }
  ASSIGN_OR_RETURN(const auto index, writer_.Finish(paths_.memory, state.id));
  Lineage lineage = {
      {.path = paths_.memory, .id = state.id, .plain_index = plan_.plain ? index : nullptr}};
  lineage.insert(lineage.end(), plan_.parents.begin(), plan_.parents.end());
  state.catalogue = CatalogueOf(lineage);
  RETURN_IF_ERROR(WriteState(*state_file_, state));

  RETURN_IF_ERROR(memory_file_->Sync());
  RETURN_IF_ERROR(state_file_->Sync());

  const std::optional<Label> former = ReadLabel(paths_.state, kStateMagic);
  const bool replaces_itself = former && former->id == state.id;
  RETURN_IF_ERROR(FinishDisks(state.id, replaces_itself));
  RETURN_IF_ERROR(TakeTheNames(state.id));
  if (former && !replaces_itself) RemoveDiskFiles(paths_.state, former->id);
  RemoveWorkingSet(paths_.memory);
  return lineage;
}

// Two files cannot be renamed at once, so the state's renaming decides. Before it, the new memory
// gets a name by which the new state can find it, while the old state still finds the old.
absl::Status Draft::TakeTheNames(const Id& id) {
  RETURN_IF_ERROR(memory_file_->MoveTo(InterimPath(paths_.memory, id)));
  RETURN_IF_ERROR(memory_file_->SyncName());

  RETURN_IF_ERROR(state_file_->MoveTo(paths_.state));
  state_file_->Keep();
  memory_file_->Keep();
  for (const auto& [number, disk] : disks_) disk.file->Keep();
  RETURN_IF_ERROR(state_file_->SyncName());

  return memory_file_->MoveTo(paths_.memory);
}

}  // namespace kvmcore::snapshot
