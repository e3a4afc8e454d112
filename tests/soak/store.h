// The soak's store, a directory that snapshots keep entering and leaving.
#pragma once

#include <set>

#include <absl/strings/match.h>

#include "soak/guest.h"

namespace kvmcore::soak {

class Store {
 public:
  // The snapshot before it is then removed and collected, which must spare what the two share.
  void Push(const std::string& snapshot) {
    const std::string name = NextName();
    MustExecute(Command({"snapshot", "push", snapshot, Url(name)}));
    ++pushes_;
    RemoveAndCollect();
    latest_ = name;
    ExpectIntact(name);
  }

  // Once it has written a pack. It may just have finished by then, and must otherwise show nothing.
  void KillAPush(const std::string& snapshot) {
    const Paths packs = FilesIn({"packs"});
    const Paths of_others = FilesIn({"leases", "scratch"});
    Process push(Command({"snapshot", "push", snapshot, Url(NextName())}));
    Await("a new pack", [&] { return FilesIn({"packs"}) != packs; });
    kill(push.pid(), SIGKILL);
    push.Wait();

    if (IsListed(NextName())) {
      ExpectIntact(NextName());
    } else {
      ++killed_pushes_;
    }
    for (const std::filesystem::path& file : FilesIn({"leases", "scratch"})) {
      if (!of_others.contains(file)) Backdate(file);
    }
  }

  // The snapshot is removed and collected at once, so the guest's lease alone keeps its packs.
  std::unique_ptr<Vmm> RestoreTheLatest() {
    const Paths of_others = FilesIn({"leases"});
    auto vmm = std::make_unique<Vmm>(
        Command(Limited({"restore", Url(latest_), "--store-cache-size", "512M"})));
    Await("a new lease", [&] { return !std::ranges::includes(of_others, FilesIn({"leases"})); });
    RemoveAndCollect();
    ++restores_;
    return vmm;
  }

  // For when no guest is left.
  void ExpectToEndEmpty() {
    RemoveAndCollect();
    EXPECT_THAT(FilesIn({"snapshots", "packs", "leases", "scratch"}), IsEmpty());
  }

  std::string Summary() const {
    return fmt::format("store: {} pushes, {} more killed, {} restores, {} packs collected", pushes_,
                       killed_pushes_, restores_, collected_packs_);
  }

 private:
  using Paths = std::set<std::filesystem::path>;

  // As if the hour had passed for which a killed push keeps its packs.
  static void Backdate(const std::filesystem::path& file) {
    const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(2);
    std::error_code gone;  // It was a guest's, which was renewing its lease.
    last_write_time(file, long_ago, gone);
  }

  std::string NextName() const { return fmt::format("guest-{}", pushes_); }
  std::string Url(const std::string& name) const { return "file://" + (root_ / name).native(); }
  Words Command(const Words& words) const {
    return Joined({"env", "XDG_CACHE_HOME=" + files_.path().native(), VmmPath()}, words);
  }

  Paths FilesIn(const Words& folders) const {
    Paths files;
    for (const std::string& folder : folders) {
      std::error_code not_made_yet;
      for (const auto& file : std::filesystem::directory_iterator(root_ / folder, not_made_yet)) {
        files.insert(file.path());
      }
    }
    return files;
  }

  bool IsListed(const std::string& name) const {
    return absl::StrContains(MustExecute(Command({"snapshot", "list", Url("")})), name + "\n");
  }

  void ExpectIntact(const std::string& name) const {
    EXPECT_EQ(MustExecute(Command({"snapshot", "verify", Url(name)})), "the snapshot is intact\n");
  }

  void RemoveAndCollect() {
    if (!latest_.empty()) MustExecute(Command({"snapshot", "remove", Url(latest_)}));
    latest_.clear();
    const std::string report = MustExecute(Command({"snapshot", "collect", Url(""), "--json"}));
    collected_packs_ += NumberIn(report, "removed_packs");
  }

  const ScratchDirectory files_{kDiskDirectory};
  const std::filesystem::path root_ = files_.path() / "store";
  std::string latest_;  // The one snapshot there, if any.
  int pushes_ = 0;
  int killed_pushes_ = 0;
  int restores_ = 0;
  uint64_t collected_packs_ = 0;
};

}  // namespace kvmcore::soak
