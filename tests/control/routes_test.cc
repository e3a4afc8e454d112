#include "control/routes.h"

#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "support/cap.h"
#include "support/files.h"
#include "support/testing.h"

namespace kvmcore::control {
namespace {

constexpr auto kFile = R"({
  "boot-source": {"kernel_image_path": "/dev/null", "boot_args": "quiet -- a b", "initrd_path": null},
  "drives": [
    {"drive_id": "data", "path_on_host": "/dev/null", "is_root_device": false, "rate_limiter": null},
    {"drive_id": "root", "path_on_host": "/dev/zero", "is_root_device": true, "is_read_only": true}
  ],
  "machine-config": {"vcpu_count": 2, "mem_size_mib": 1024, "smt": false, "huge_pages": "None"},
  "network-interfaces": [{"iface_id": "eth0", "host_dev_name": "tap0", "guest_mac": "06:00:AC:10:00:02"}],
  "balloon": {"amount_mib": 8, "deflate_on_oom": true},
  "memory-hotplug": {"total_size_mib": 1024},
  "kvmcore": {"memory_limit_mib": 64},
  "vsock": {"guest_cid": 7, "uds_path": "v"}, "entropy": {}, "cpu-config": null, "pmem": []
}
)";

std::string Edited(const std::string& from, const std::string& to) {
  return absl::StrReplaceAll(kFile, {{from, to}});
}

absl::StatusOr<std::string> Described(const std::string& file) {
  Instance instance({});
  RETURN_IF_ERROR(ApplyConfigFile(instance, file));
  return Must(Dispatch(instance, {"GET", "/vm/config"})).body;
}

TEST(ConfigFile, GivesTheMachineThatItDescribes) {
  Instance instance({});
  ASSERT_OK(ApplyConfigFile(instance, kFile));
  const MachineConfig config = Must(instance.settings().ToBoot());
  EXPECT_EQ(config.cmdline, "quiet  root=/dev/vda ro -- a b");
  EXPECT_EQ(config.disks.at(0).path, "/dev/zero");
  EXPECT_EQ(config.vcpus, 2);
  EXPECT_EQ(config.memory, 1_GiB);
  EXPECT_EQ(config.memory_limit, 64_MiB);
  EXPECT_EQ(config.networks.at(0).mac, (MacAddress{6, 0, 0xac, 0x10, 0, 2}));
  EXPECT_TRUE(config.entropy && config.vsock && config.balloon && config.hotplug);
}

TEST(ConfigFile, ReadsTheSameHoweverItWasSaved) {
  const std::string clean = Must(Described(kFile));
  for (const std::string& file :
       {"\xef\xbb\xbf" + Edited("\n", "\r\n"), Edited("\n", "\r"), Edited("  ", "\t"),
        Edited(",\n", ", // why\n"), Edited("1024", "1024.0"),
        Edited(R"(limiter": null)", R"(limiter": {"ops": {"size": 0, "refill_time": 9}})"),
        clean}) {
    EXPECT_EQ(Must(Described(file)), clean);
  }
}

TEST(ConfigFile, AMistakeIsNamedWithItsPlace) {
  const Cap cap;
  for (const auto& [from, to, message] : std::vector<std::array<std::string, 3>>{
           {"is_read_only", "is_readonly",
            "unknown key 'drives[1].is_readonly'; expected cache_type"},
           {"machine-config", "machine_config", "unknown key 'machine_config'"},
           {": 2,", R"(: "2",)",
            R"(machine-config.vcpu_count: expected a whole number from 1 to 255, not "2")"},
           {": 2,", ": 2.5,", "not 2.5"},
           {": 2,", R"(: 2, "vcpu_count": 4,)",
            "'machine-config.vcpu_count': this key is given twice"},
           {R"("root",)", R"("root", "drive_id": "a",)",
            "'drives[1].drive_id': this key is given twice"},
           {"[]", "[" + absl::StrJoin(std::vector<std::string>(16'000, "{}"), ",") + "]",
            "more than 4096 values"},
           {"[]\n}", std::string("[]}\0x", 5), "is NUL"},
           {"/dev/zero", "/dev", "drives[1].path_on_host: '/dev' is a directory"},
           {"tap0", "a-name-that-is-too-long", "at most 15 bytes"},
           {R"(2, "mem_size_mib": 1024, "smt": false)", R"(3, "mem_size_mib": 1024, "smt": true)",
            "smt"},
           {R"("cpu-config": null)", R"("cpu-config": "/none")", "cpu-config: cannot open"},
           {R"("cpu-config": null)",
            R"("cpu-config": {"msr_modifiers": [{"addr": "0x1", "bitmap": "0b2"}]})",
            "cpu-config.msr_modifiers[0].bitmap"},
           {R"("cpu-config": null)", R"("mmds-config": {"network_interfaces": ["eth1"]})",
            "there is no 'eth1'"},
           {R"(limiter": null)", R"(limiter": {"ops": {"size": 1}})",
            "drives[0].rate_limiter.ops.refill_time: this is required"},
           {R"("pmem": [])",
            R"("pmem": [{"id": "a", "path_on_host": "/dev/null", "root_device": true}])",
            "pmem[0].root_device: 'root' is the root already"},
           {R"("data")", R"("root")", "drives[1].drive_id: an earlier entry has this id"},
           {R"(device": false)", R"(device": true)",
            "drives[1].is_root_device: 'data' is the root already"},
           {"/dev/zero", "/none", "drives[1].path_on_host: cannot read '/none'"},
           {"/dev/zero", R"(/dev/zero\u0000x)", "expected text"},
           {"quiet", R"(quiet\u0000)", "boot-source.boot_args: expected text, but byte 5 is NUL"},
           {"06:00", "06", "network-interfaces[0].guest_mac"},
           {"true}\n", "true},\n", "line 6, column 3"},
           {"[]", std::string(100'000, '['), "nests deeper than 16"},
           {kFile, std::string("\xff\xfe{\0}\0", 6), "not JSON in UTF-8"}}) {
    EXPECT_THAT(Described(Edited(from, to)), FailsWith(message));
  }
}

TEST(Routes, ARefusedRequestChangesNothing) {
  Instance instance({});
  const std::string before = Must(Dispatch(instance, {"GET", "/vm/config"})).body;
  for (const auto& [request, message] : std::vector<std::pair<ControlRequest, std::string>>{
           {{"PUT", "/machine-config", R"({"vcpu_count": 3})"}, "mem_size_mib: this is required"},
           {{"PATCH", "/machine-config", R"({"vcpu_count": 3, "cpu_template": "T9"})"},
            R"(not "T9")"},
           {{"PUT", "/drives/a", R"({"drive_id": "b"})"}, "must repeat the id"},
           {{"DELETE", "/drives/a"}, "does not support 'DELETE /drives/a'"},
           {{"PUT", "/actions", R"({"action_type": "InstanceStart"})"}, "no kernel"},
           {{"PATCH", "/vm", R"({"state": "Paused"})"}, "not supported before starting"}}) {
    EXPECT_THAT(Dispatch(instance, request), FailsWith(message));
  }
  EXPECT_EQ(Must(Dispatch(instance, {"GET", "/vm/config"})).body, before);
}

TEST(Routes, KeepAndMergeMetadataWithinItsLimits) {
  Instance instance({.max_metadata_size = 1000});
  const auto call = [&](const char* method, const std::string& body) {
    return Dispatch(instance, {method, "/mmds", body});
  };
  EXPECT_EQ(Must(call("GET", "")).body, "{}");
  EXPECT_THAT(call("PATCH", "{}"), FailsWith("PUT it first"));
  EXPECT_OK(call("PUT", R"({"a": {"b": 1, "c": 2}})"));
  EXPECT_OK(call("PATCH", R"({"a": {"b": null, "d": [3]}})"));
  EXPECT_THAT(call("PATCH", fmt::format(R"({{"e": "{:1000}"}})", "")), FailsWith("limit is 1000"));
  EXPECT_THAT(call("PUT", std::string(25'000, '[') + std::string(25'000, ']')), FailsWith("128"));
  EXPECT_THAT(call("PUT", "{"), FailsWith("not JSON"));
  EXPECT_EQ(Must(call("GET", "")).body, R"({"a":{"c":2,"d":[3]}})");
}

TEST(Routes, ACpuTemplatesBitmapsBecomeModifiers) {
  Instance instance({});
  ASSERT_OK(Dispatch(instance, {"PUT", "/cpu-config", R"({
    "cpuid_modifiers": [{"leaf": "0x7", "subleaf": "1", "flags": 1, "modifiers": [{"register": "edx", "bitmap": "0b1x_0x"}]}],
    "kvm_capabilities": ["!56"]})"}));
  const CpuModifier modifier = instance.settings().machine.cpu_modifiers.at(0);
  EXPECT_EQ(std::tuple(modifier.kind, modifier.id, modifier.subleaf, modifier.mask, modifier.value),
            std::tuple(CpuModifier::Kind::kCpuidEdx, 7, 1, 0b1010, 0b1000));
}

TEST(Routes, AreThoseOfTheOpenApiFile) {
  std::vector<std::string> described;
  std::istringstream file(ReadFile(KVMCORE_SOURCE_DIR "/docs/openapi.yaml"));
  std::string path;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("  /")) path = line.substr(2, line.size() - 3);
    for (const std::string method : {"get", "put", "patch", "delete"}) {
      if (line == fmt::format("    {}:", method))
        described.push_back(fmt::format("{} {}", absl::AsciiStrToUpper(method), path));
    }
  }
  EXPECT_THAT(described, testing::UnorderedElementsAreArray(ListRoutes()));
}

}  // namespace
}  // namespace kvmcore::control
