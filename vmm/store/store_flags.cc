// The flags that every use of a store has, and the store's commands of `vmm snapshot`.
#include "flags.h"
#include "link_flags.h"
#include "store/open_store.h"
#include "store/store_commands.h"

namespace vmm {

CLI::Validator PathOrUrl() {
  const auto check = [](std::string& text) {
    if (!IsUrl(text)) return FileName()(text);
    return std::string(SnapshotUrl::Parse(text).status().message());
  };
  return {check, ""};
}

CLI::Validator NotAUrl() {
  const auto check = [](std::string& text) {
    return IsUrl(text) ? "this takes a directory, and not a URL" : FileName()(text);
  };
  return {check, ""};
}

void AddStoreFlags(CLI::App& app, kvmcore::StoreOptions& options) {
  app.add_option("--store-cache-dir", options.cache_directory,
                 "Where chunks from a store are kept (default ~/.cache/kvmcore)")
      ->type_name("DIR")
      ->check(FileName());
  app.add_option("--store-cache-size", options.cache_size, "The most that is kept (default 16G)")
      ->type_name("SIZE")
      ->transform(Size(0, uint64_t{1} << 50));
  AddTime(app, "--store-deadline", options.deadline,
          "How long to wait for a store that fails (default 5m)");
}

void AddStoreCommands(CLI::App& snapshot, int& status) {
  const auto request = std::make_shared<StoreRequest>();
  const auto add = [&](const char* verb, const char* help, int (*act)(const StoreRequest&)) {
    return snapshot.add_subcommand(verb, help)->callback([=, &status] { status = act(*request); });
  };
  const auto add_url = [&](CLI::App* command, bool is_of_a_snapshot) {
    const auto check = [=](const std::string& text) -> std::string {
      if (is_of_a_snapshot) return std::string(SnapshotUrl::Parse(text).status().message());
      return IsUrl(text) ? "" : "write s3://BUCKET/PREFIX or file:///DIRECTORY";
    };
    const char* help = is_of_a_snapshot ? "s3://BUCKET/PREFIX/NAME or file:///DIRECTORY/NAME"
                                        : "s3://BUCKET/PREFIX or file:///DIRECTORY";
    command->add_option("URL", request->url, help)->check(check)->required();
  };

  CLI::App* push = add("push", "Put a snapshot in a store", PushSnapshot);
  AddSnapshotName(*push, request->local);
  add_url(push, /*is_of_a_snapshot=*/true);

  CLI::App* pull = add("pull", "Write a stored snapshot to a directory", PullSnapshot);
  add_url(pull, /*is_of_a_snapshot=*/true);
  pull->add_option("DIR", request->local.path, "The directory")->check(NotAUrl())->required();

  CLI::App* list = add("list", "Say which snapshots a store has", ListSnapshots);
  add_url(list, /*is_of_a_snapshot=*/false);
  CLI::App* remove = add("remove", "Remove a snapshot from a store", RemoveSnapshot);
  add_url(remove, /*is_of_a_snapshot=*/true);
  CLI::App* collect = add("collect", "Free what no snapshot in a store needs", CollectPacks);
  add_url(collect, /*is_of_a_snapshot=*/false);

  for (CLI::App* command : {pull, list, remove, collect}) {
    AddStoreFlags(*command, request->local.store);
  }
  for (CLI::App* command : {push, list, collect}) {
    command->add_flag("--json", request->json, "Print JSON");
  }
}

}  // namespace vmm
