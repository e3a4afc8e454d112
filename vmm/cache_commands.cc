// `vmm cache`, and the flags that choose a page cache.
#include <sys/stat.h>

#include <absl/strings/escaping.h>

#include "commands.h"
#include "flags.h"
#include "json_output.h"
#include "kvmcore/cache/cache.h"
#include "progress_line.h"
#include "store/store_commands.h"

namespace vmm {
namespace {

using kvmcore::CachedSnapshot;
using kvmcore::FormatSize;

void PrintContentsAsJson(const kvmcore::CacheContents& contents) {
  nlohmann::ordered_json snapshots = nlohmann::ordered_json::array();
  for (const CachedSnapshot& snapshot : contents.snapshots) {
    snapshots.push_back({{"id", snapshot.id},
                         {"memory_file", snapshot.memory_file.native()},
                         {"bytes", snapshot.bytes},
                         {"in_use", snapshot.in_use}});
  }
  PrintJson({{"directory", contents.directory.native()},
             {"size_bytes", contents.size},
             {"snapshots", snapshots}});
}

void PrintContentsAsText(const kvmcore::CacheContents& contents) {
  uint64_t held = 0;
  for (const CachedSnapshot& snapshot : contents.snapshots) held += snapshot.bytes;
  fmt::print("{} holds {} of at most {}\n", absl::Utf8SafeCHexEscape(contents.directory.native()),
             FormatSize(held), FormatSize(contents.size));
  for (const CachedSnapshot& snapshot : contents.snapshots) {
    fmt::print("{:>12}  {:<6}  {}\n", FormatSize(snapshot.bytes),
               snapshot.in_use ? "in use" : "idle",
               absl::Utf8SafeCHexEscape(snapshot.memory_file.native()));
  }
}

int ShowContents(const absl::StatusOr<kvmcore::CacheContents>& contents, bool json) {
  if (!contents.ok()) return Fail(contents.status());
  if (json) {
    PrintContentsAsJson(*contents);
  } else {
    PrintContentsAsText(*contents);
  }
  return kSuccess;
}

absl::StatusOr<kvmcore::CacheContents> Warm(const SnapshotName& name,
                                            const kvmcore::CacheOptions& cache) {
  const absl::StatusOr<kvmcore::Snapshot> snapshot =
      name.is_stored() ? FetchWhole(name) : name.Open();
  if (!snapshot.ok()) return snapshot.status();
  const bool wants_only_the_disk = name.is_stored() && cache.size == 0;
  if (wants_only_the_disk) return kvmcore::ListCache(cache);
  ProgressLine line("warming");
  if (absl::Status warmed = snapshot->Warm(cache, std::ref(line)); !warmed.ok()) return warmed;
  return kvmcore::ListCache(cache);
}

}  // namespace

void AddCacheFlags(CLI::App& app, kvmcore::CacheOptions& cache) {
  app.add_option("--cache-dir", cache.directory,
                 "The page cache's place, on tmpfs (default /dev/shm/kvmcore-UID)")
      ->type_name("DIR")
      ->check(FileName());
  app.add_option_function<uint64_t>(
         "--cache-size", [&cache](uint64_t bytes) { cache.size = bytes; },
         "The most that it holds, or 0 for no cache (default a quarter of the host's memory)")
      ->type_name("SIZE")
      ->transform(Size(0, kvmcore::kMaxMemory));
}

// The user's own cache holds other guests' memory, which is what --allow-dir is to keep away.
void UseCache(const kvmcore::CacheOptions& cache, kvmcore::ControlOptions& options) {
  if (!options.directories.empty()) {
    if (cache.directory.empty()) return;
    mkdir(cache.directory.c_str(), 0700);  // Only one that exists can be allowed.
    AllowNamedFile(cache.directory, options);
  }
  options.machine.cache = cache;
}

void AddCache(CLI::App& app, int& status) {
  struct Flags {
    kvmcore::CacheOptions cache;
    SnapshotName name;
    bool json = false;
    bool of_stores = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& cache = *app.add_subcommand("cache", "Manage the page cache, which clones share")
                         ->require_subcommand(1);
  AddCacheFlags(cache, flags->cache);
  const auto add = [&](const char* verb, const char* help, int (*act)(const Flags&)) {
    CLI::App* command = cache.add_subcommand(verb, help)->fallthrough();
    command->add_flag("--json", flags->json, "Print JSON");
    return command->callback([flags, act, &status] { status = act(*flags); });
  };
  CLI::App* list = add("list", "Say what it holds", [](const Flags& given) {
    if (given.of_stores) return ShowStoreCache(given.name.store, /*drop=*/false, given.json);
    return ShowContents(ListCache(given.cache), given.json);
  });
  CLI::App* drop = add("drop", "Give up all that no guest is using", [](const Flags& given) {
    if (given.of_stores) return ShowStoreCache(given.name.store, /*drop=*/true, given.json);
    return ShowContents(DropCache(given.cache), given.json);
  });
  for (CLI::App* command : {list, drop}) {
    command->add_flag("--stores", flags->of_stores, "Mean the cache on disk of stores' chunks");
    AddStoreFlags(*command, flags->name.store);
  }
  CLI::App* warm = add("warm", "Put a snapshot in it", [](const Flags& given) {
    return ShowContents(Warm(given.name, given.cache), given.json);
  });
  AddSnapshotName(*warm, flags->name);
}

}  // namespace vmm
