// Says the same things to a release's `vmm` and to today's. Today's may only have more.
#include <regex>
#include <set>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <nlohmann/json.hpp>

#include "released/release.h"
#include "support/api.h"

namespace kvmcore {
namespace {

using Words = std::vector<std::string>;
using testing::IsSupersetOf;

std::set<std::string> Matches(const std::string& text, const std::string& pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

std::string Output(const std::string& vmm, Words words) {
  words.insert(words.begin(), vmm);
  return Execute(words).out;
}

// Each value's place and kind, such as "/drives/0/drive_id: string". A null says nothing.
std::set<std::string> ShapeOf(const std::string& json) {
  std::set<std::string> shape;
  if (json.empty()) return shape;
  const nlohmann::json values = nlohmann::json::parse(json).flatten();
  for (const auto& value : values.items()) {
    if (!value.value().is_null()) shape.insert(value.key() + ": " + value.value().type_name());
  }
  return shape;
}

// Returns how many flags `command` and its subcommands had.
size_t ExpectEveryFlagKept(const Words& command) {
  Words asking = command;
  asking.emplace_back("--help");
  const std::string then = Output(ReleasedVmm(), asking);
  const std::string flag = R"(\n +(?:-h,)?(--[a-z0-9-]+))";
  EXPECT_THAT(Matches(Output(VmmPath(), asking), flag), IsSupersetOf(Matches(then, flag)))
      << testing::PrintToString(command);

  size_t flags = Matches(then, flag).size();
  const size_t list = then.find("Subcommands:");
  if (list == std::string::npos) return flags;
  for (const std::string& name : Matches(then.substr(list), R"(\n  ([a-z0-9-]+))")) {
    Words subcommand = command;
    subcommand.push_back(name);
    flags += ExpectEveryFlagKept(subcommand);
  }
  return flags;
}

TEST(Released, EverySubcommandKeepsItsFlags) { EXPECT_GT(ExpectEveryFlagKept({}), 80); }

TEST(Released, EveryCommandKeepsItsJsonKeys) {
  const ServedVmm vmm({ReleasedVmm(), "run", "--kernel", GuestPath("counter"), "--net", "user",
                       "--memory-limit", "32M"});
  const std::string saved = vmm.files.path() / "saved";
  ASSERT_EQ(vmm.Ctl({"snapshot", saved}).status, 0);
  for (Words command :
       std::vector<Words>{{"doctor"},
                          {"ctl", "--api-sock", vmm.socket, "stats"},
                          {"snapshot", "info", saved},
                          {"snapshot", "verify", saved},
                          {"sim", "split"},
                          {"sim", "cr3", "--trace", ReleasePath("tests/mmu/traces/ftrace.txt")}}) {
    command.emplace_back("--json");
    const std::set<std::string> then = ShapeOf(Output(ReleasedVmm(), command));
    EXPECT_THAT(then, Not(IsEmpty())) << command[0];
    EXPECT_THAT(ShapeOf(Output(VmmPath(), command)), IsSupersetOf(then)) << command[0];
  }
}

// Sends each request to both. In a body, $DIR stands for a directory of that `vmm`'s own.
class ReleasedRoutes : public testing::Test {
 protected:
  void StartBoth() {
    then_ = std::make_unique<ServedVmm>(Words{ReleasedVmm()});
    now_ = std::make_unique<ServedVmm>(Words{VmmPath()});
    for (const ServedVmm* vmm : {&*then_, &*now_}) vmm->files.Write("disk", "data");
  }

  void Replay(const std::string& method, const std::string& path, const std::string& body = "") {
    SCOPED_TRACE(method + ' ' + path);
    if (!body.empty()) ExpectEveryKeyKept(method, path, body);
    const absl::StatusOr<std::string> then = Send(*then_, method, path, body);
    const absl::StatusOr<std::string> now = Send(*now_, method, path, body);
    ASSERT_OK(then);
    ASSERT_OK(now);
    EXPECT_THAT(ShapeOf(*now), IsSupersetOf(ShapeOf(*then)));
    replayed_.insert(method + ' ' + std::regex_replace(path, std::regex("/one$"), "/{id}"));
  }

  static std::set<std::string> DocumentedRoutes() {
    std::set<std::string> routes;
    std::istringstream file(ReadFile(ReleasePath("docs/openapi.yaml")));
    std::string path;
    std::smatch found;
    for (std::string line; std::getline(file, line);) {
      if (std::regex_match(line, found, std::regex("  (/.*):"))) {
        path = std::regex_replace(found.str(1), std::regex(R"(\{.*\})"), "{id}");
      } else if (std::regex_match(line, found, std::regex("    (get|put|patch|delete):"))) {
        routes.insert(absl::AsciiStrToUpper(found.str(1)) + ' ' + path);
      }
    }
    return routes;
  }

  std::set<std::string> replayed_;

 private:
  static absl::StatusOr<std::string> Send(const ServedVmm& vmm, const std::string& method,
                                          const std::string& path, const std::string& body) {
    return vmm.Call(method, path, absl::StrReplaceAll(body, {{"$DIR", vmm.files.path().native()}}));
  }

  // The refusal of an unknown key lists all the known ones.
  void ExpectEveryKeyKept(const std::string& method, const std::string& path,
                          const std::string& body) const {
    nlohmann::json wrong = nlohmann::json::parse(body);
    wrong["?"] = 0;
    const auto known_to = [&](const ServedVmm& vmm) {
      const std::string refusal(Send(vmm, method, path, wrong.dump()).status().message());
      return Matches(refusal, "(?:; expected|,) ([a-z_]+)");
    };
    const std::set<std::string> then = known_to(*then_);
    EXPECT_THAT(then, Not(IsEmpty()));
    EXPECT_THAT(known_to(*now_), IsSupersetOf(then));
  }

  std::unique_ptr<ServedVmm> then_;
  std::unique_ptr<ServedVmm> now_;
};

TEST_F(ReleasedRoutes, EachTakesAndGivesTheKeysThatItDid) {
  StartBoth();
  Replay("PUT", "/network-interfaces/one", R"({"iface_id": "one", "host_dev_name": "tap0"})");
  Replay("GET", "/vm/config");

  StartBoth();  // Without that card, which has no tap.
  Replay("PUT", "/logger", R"({"log_path": "$DIR/log", "level": "Info"})");
  Replay("PUT", "/metrics", R"({"metrics_path": "$DIR/metrics"})");
  Replay("PUT", "/machine-config", R"({"vcpu_count": 1, "mem_size_mib": 64})");
  Replay("PATCH", "/machine-config", R"({"track_dirty_pages": true})");
  Replay("PUT", "/boot-source",
         fmt::format(R"({{"kernel_image_path": "{}", "boot_args": "a"}})", GuestPath("counter")));
  Replay("PUT", "/drives/one",
         R"({"drive_id": "one", "path_on_host": "$DIR/disk", "is_root_device": true})");
  Replay("PUT", "/vsock", R"({"guest_cid": 3, "uds_path": "$DIR/vsock"})");
  Replay("PUT", "/entropy", "{}");
  Replay("PUT", "/balloon",
         R"({"amount_mib": 0, "deflate_on_oom": true, "stats_polling_interval_s": 1})");
  Replay("PUT", "/hotplug/memory", R"({"total_size_mib": 128})");
  Replay("PUT", "/kvmcore/config", R"({"memory_limit_mib": 32})");
  Replay("PUT", "/actions", R"({"action_type": "InstanceStart"})");

  Replay("PATCH", "/drives/one", R"({"drive_id": "one", "path_on_host": "$DIR/disk"})");
  Replay("PATCH", "/balloon", R"({"amount_mib": 1})");
  Replay("PATCH", "/balloon/statistics", R"({"stats_polling_interval_s": 2})");
  Replay("PATCH", "/hotplug/memory", R"({"requested_size_mib": 4})");
  Replay("PATCH", "/kvmcore/memory-limit", R"({"limit_bytes": 25165824})");
  Replay("PATCH", "/vm", R"({"state": "Paused"})");
  for (const char* path :
       {"/", "/version", "/vm/config", "/machine-config", "/balloon", "/balloon/statistics",
        "/hotplug/memory", "/kvmcore/snapshot", "/kvmcore/stats"}) {
    Replay("GET", path);
  }
  Replay("PUT", "/kvmcore/snapshot", R"({"directory": "$DIR/saved", "format": "raw"})");
  Replay("PUT", "/kvmcore/stop", "{}");

  StartBoth();
  const ScratchDirectory shelf;
  const std::string files = fmt::format(
      R"({{"snapshot_path": "{0}/state", "mem_file_path": "{0}/memory"}})", shelf.path().native());
  const ServedVmm source({ReleasedVmm(), "run", "--kernel", GuestPath("counter")});
  ASSERT_OK(source.Call("PUT", "/snapshot/create", files));
  Replay("PUT", "/snapshot/load", files);
  Replay("PUT", "/snapshot/create",
         R"({"snapshot_path": "$DIR/state", "mem_file_path": "$DIR/memory"})");

  EXPECT_EQ(replayed_, DocumentedRoutes());
}

}  // namespace
}  // namespace kvmcore
