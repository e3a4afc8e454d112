// The flags and requests of Firecracker's clients, written from reading each one's source. They
// start a small guest in the place of theirs.
#include <sys/stat.h>

#include <csignal>

#include <absl/strings/str_replace.h>

#include "support/api.h"
#include "support/cgroups.h"
#include "support/network_namespace.h"

namespace kvmcore {
namespace {

namespace fs = std::filesystem;
using testing::ContainsRegex;

class Client : public testing::Test {
 protected:
  Client() {
    NetworkNamespace::AddTap();
    fs::copy_file(GuestPath("counter"), Path("kernel"));
    files_.Write("rootfs", std::string(1_MiB, '\0'));
  }

  std::string Path(const std::string& name) const { return files_.path() / name; }
  // In `text`, an @ stands for the directory.
  std::string Placed(const std::string& text) const {
    return absl::StrReplaceAll(text, {{"@", files_.path().native()}});
  }

  // Returns the last answer.
  std::string Replay(const std::string& socket, const std::vector<ControlRequest>& requests) const {
    EXPECT_TRUE(Eventually([&] { return CallControl(socket, {"GET", "/machine-config"}).ok(); }));
    absl::StatusOr<std::string> answer;
    for (const ControlRequest& request : requests) {
      answer = CallControl(socket, {request.method, request.path, Placed(request.body)});
      EXPECT_OK(answer) << request.method << " " << request.path;
    }
    return answer.value_or("");
  }

  // The jail's root, with the guest's files.
  fs::path FurnishJail(const std::string& id) const {
    fs::path root = files_.path() / "firecracker" / id / "root";
    create_directories(root);
    for (const char* name : {"kernel", "rootfs"}) {
      fs::permissions(Path(name), fs::perms::all);
      fs::create_hard_link(Path(name), root / name);
    }
    return root;
  }

  static ControlRequest Action(const std::string& type) {
    return {"PUT", "/actions", fmt::format(R"({{"action_type": "{}"}})", type)};
  }

  const NetworkNamespace network_;
  const ScratchDirectory files_{kDiskDirectory};
};

TEST_F(Client, Firectl) {
  Process vmm({StaticPath(), "--api-sock", Path("api"), "--no-seccomp"});
  Replay(
      Path("api"),
      {{"PUT", "/machine-config", R"({"mem_size_mib": 512, "smt": true, "vcpu_count": 1})"},
       {"PUT", "/boot-source",
        R"({"boot_args": "ro console=ttyS0 noapic reboot=k panic=1 pci=off nomodules", "kernel_image_path": "@/kernel"})"},
       {"PUT", "/drives/1",
        R"({"drive_id": "1", "is_read_only": false, "is_root_device": true, "path_on_host": "@/rootfs"})"},
       {"PUT", "/network-interfaces/1",
        R"({"guest_mac": "02:00:00:00:00:01", "host_dev_name": "tap0", "iface_id": "1"})"},
       {"PUT", "/mmds/config", R"({"network_interfaces": ["1"]})"},
       Action("InstanceStart"),
       {"PUT", "/mmds", R"({"a": "b"})"}});
  vmm.AwaitOutput("counting");
}

TEST_F(Client, E2b) {
  const std::string limiter =
      R"({"bandwidth": {"one_time_burst": 5, "refill_time": 100, "size": 1024}})";
  {
    const Process vmm({StaticPath(), "--api-sock", Path("api")});
    Replay(
        Path("api"),
        {{"PUT", "/metrics", R"({"metrics_path": "@/metrics"})"},
         {"PUT", "/boot-source",
          R"({"boot_args": "quiet pci=off", "kernel_image_path": "@/kernel"})"},
         {"PUT", "/drives/rootfs",
          R"({"drive_id": "rootfs", "io_engine": "Async", "is_root_device": true, "path_on_host": "@/rootfs", "rate_limiter": )" +
              limiter + "}"},
         {"PUT", "/network-interfaces/eth0",
          R"({"guest_mac": "02:FC:00:00:00:05", "host_dev_name": "tap0", "iface_id": "eth0", "tx_rate_limiter": )" +
              limiter + "}"},
         {"PUT", "/mmds/config", R"({"network_interfaces": ["eth0"], "version": "V2"})"},
         {"PUT", "/machine-config",
          R"({"mem_size_mib": 32, "smt": true, "track_dirty_pages": false, "vcpu_count": 2})"},
         {"PUT", "/entropy", R"({"rate_limiter": )" + limiter + "}"},
         {"PUT", "/balloon",
          R"({"amount_mib": 0, "deflate_on_oom": false, "free_page_hinting": true, "free_page_reporting": true})"},
         Action("InstanceStart"),
         {"PUT", "/mmds", R"({"instanceID": "first"})"},
         {"PATCH", "/balloon/hinting/start", R"({"acknowledge_on_stop": true})"},
         {"GET", "/balloon/hinting/status"},
         {"PATCH", "/drives/rootfs",
          R"({"drive_id": "rootfs", "rate_limiter": {"ops": {"refill_time": 7, "size": 8}}})"},
         {"PATCH", "/vm", R"({"state": "Paused"})"},
         {"PUT", "/snapshot/create",
          R"({"mem_file_path": "@/memory", "snapshot_path": "@/state", "snapshot_type": "Full"})"},
         Action("FlushMetrics")});
  }
  EXPECT_THAT(
      ReadFile(Path("metrics")),
      AllOf(HasSubstr(R"("block_rootfs":{)"), HasSubstr(R"("tx_rate_limiter_throttled":0)"),
            HasSubstr(R"("mmds_count":2)"), ContainsRegex(R"("full_create_snapshot":[1-9])")));

  const Process clone({StaticPath(), "--api-sock", Path("api")});
  const std::string config = Replay(
      Path("api"),
      {{"PUT", "/snapshot/load",
        R"({"mem_backend": {"backend_path": "@/memory", "backend_type": "File"}, "snapshot_path": "@/state"})"},
       {"PATCH", "/network-interfaces/eth0", R"({"iface_id": "eth0", "tx_rate_limiter": {}})"},
       {"PATCH", "/vm", R"({"state": "Resumed"})"},
       {"GET", "/vm/config"}});
  const std::string bandwidth =
      R"({"bandwidth":{"one_time_burst":5,"refill_time":100,"size":1024},"ops":)";
  EXPECT_THAT(config,
              AllOf(HasSubstr(R"("smt":true)"), HasSubstr(R"("version":"V2")"),
                    HasSubstr(bandwidth + R"({"one_time_burst":0,"refill_time":7,"size":8})"),
                    HasSubstr(R"("tx_rate_limiter":)" + bandwidth),
                    HasSubstr(R"("entropy":{"rate_limiter":)" + bandwidth)));
  EXPECT_EQ(Replay(Path("api"), {{"GET", "/mmds"}}), "{}");
}

TEST_F(Client, Flintlock) {
  const std::string config = files_.Write("config", Placed(R"({
    "drives": [{"drive_id": "root", "path_on_host": "@/rootfs", "is_root_device": true, "is_read_only": false, "cache_type": "Unsafe", "rate_limiter": null}],
    "boot-source": {"kernel_image_path": "@/kernel", "boot_args": "console=ttyS0 reboot=k panic=1 pci=off"},
    "logger": {"log_path": "@/log", "level": "Debug", "show_level": true, "show_log_origin": true},
    "machine-config": {"vcpu_count": 2, "mem_size_mib": 1024, "smt": true, "track_dirty_pages": false},
    "metrics": {"metrics_path": "@/metrics"},
    "mmds-config": {"version": "V1", "network_interfaces": ["eth0"]},
    "network-interfaces": [{"iface_id": "eth0", "host_dev_name": "tap0"}]})"));
  Process vmm({StaticPath(), "--id", "01ABC", "--boot-timer", "--no-api", "--config-file", config,
               "--metadata", files_.Write("metadata", R"({"latest": {"user-data": "a"}})")});
  vmm.AwaitOutput("counting");
}

TEST_F(Client, KataContainers) {
  EXPECT_THAT(Execute({StaticPath(), "--version"}).out,
              testing::StartsWith("Firecracker v1.16.1\n"));
  const fs::path root = FurnishJail("kata");
  const auto write = [&](const std::string& name, const std::string& text) {
    files_.Write(root / name, text);
  };
  write("drive_0", "");
  write("fcConfig.json", R"({
    "boot-source": {"kernel_image_path": "/kernel", "boot_args": "pci=off reboot=k iommu=off acpi=off 8250.nr_uarts=0"},
    "machine-config": {"mem_size_mib": 2048, "smt": false, "vcpu_count": 1},
    "vsock": {"guest_cid": 3, "uds_path": "/kata.hvsock", "vsock_id": "root"},
    "logger": {"level": "Error", "log_path": "/logs.fifo"}, "metrics": {"metrics_path": "/metrics.fifo"},
    "drives": [{"drive_id": "rootfs", "is_read_only": true, "is_root_device": false, "path_on_host": "/rootfs"},
               {"drive_id": "drive_0", "is_read_only": false, "is_root_device": false, "path_on_host": "/drive_0"}],
    "network-interfaces": [{"guest_mac": "02:00:00:00:00:01", "host_dev_name": "tap0", "iface_id": "eth0",
                            "rx_rate_limiter": {"bandwidth": {"refill_time": 1000, "size": 1024}}, "tx_rate_limiter": {}}]})");
  for (const char* fifo : {"logs.fifo", "metrics.fifo"}) mkfifo((root / fifo).c_str(), 0600);
  const Outcome started =
      Execute({StaticPath("jailer"), "--id", "kata", "--exec-file", StaticPath(), "--uid", "0",
               "--gid", "0", "--chroot-base-dir", files_.path(), "--daemonize", "--netns",
               fmt::format("/proc/{}/task/{}/ns/net", getpid(), gettid()), "--", "--config-file",
               "/fcConfig.json"});
  ASSERT_EQ(started.err, "");

  write("volume", std::string(4_KiB, 'a'));
  const std::string socket = root / "run/firecracker.socket";
  EXPECT_THAT(Replay(socket, {{"PATCH", "/drives/drive_0",
                               R"({"drive_id": "drive_0", "path_on_host": "/volume"})"},
                              {"GET", "/"}}),
              AllOf(HasSubstr("Running"), HasSubstr(R"("id":"kata")")));
  kill(std::stoi(ReadFile(root / "firecracker.pid")), SIGTERM);
  EXPECT_TRUE(Eventually([&] { return !fs::exists(socket); }));
}

// BuildBuddy is the Go SDK under the jailer.
TEST_F(Client, TheJailerAndTheGoSdk) {
  MountCgroups();
  const fs::path root = FurnishJail("sdk");
  files_.Write(root / "filter", "");
  Process vmm({StaticPath("jailer"),
               "--id",
               "sdk",
               "--uid",
               "123",
               "--gid",
               "100",
               "--exec-file",
               StaticPath(),
               "--cgroup",
               "cpuset.mems=0",
               "--cgroup",
               "cpuset.cpus=0",
               "--cgroup-version",
               "2",
               "--chroot-base-dir",
               files_.path(),
               "--",
               "--seccomp-filter",
               "filter",
               "--api-sock",
               "/run/fc.sock",
               "--parent-cpu-time-us",
               "7000000"});
  Replay(
      root / "run/fc.sock",
      {{"PUT", "/metrics", R"({"metrics_path": "metrics"})"},
       {"PUT", "/machine-config",
        R"({"mem_size_mib": 32, "smt": false, "track_dirty_pages": true, "vcpu_count": 1})"},
       {"PUT", "/boot-source", R"({"kernel_image_path": "kernel"})"},
       {"PUT", "/serial",
        R"({"serial_out_path": "console", "rate_limiter": {"size": 5, "refill_time": 100000000}})"},
       Action("InstanceStart")});
  EXPECT_TRUE(Eventually([&] { return ReadFile(root / "console") == "count"; }));
  Replay(root / "run/fc.sock",
         {{"PATCH", "/vm", R"({"state": "Paused"})"},
          {"PUT", "/snapshot/create",
           R"({"mem_file_path": "memory", "snapshot_path": "state", "snapshot_type": "Diff"})"},
          Action("FlushMetrics")});
  EXPECT_THAT(ReadFile(root / "metrics"),
              AllOf(ContainsRegex(R"("process_startup_time_cpu_us":[7-9][0-9]{6})"),
                    HasSubstr(R"("write_count":5)")));
  EXPECT_EQ(ReadFile(fmt::format("/proc/{}/cgroup", vmm.pid())), "0::/firecracker/sdk\n");
  EXPECT_THAT(vmm.AwaitMessage("vmm: warning"), HasSubstr("--seccomp-filter"));
  EXPECT_EQ(Execute({StaticPath(), "--describe-snapshot", root / "state"}).out,
            Execute({StaticPath(), "--snapshot-version"}).out);
}

}  // namespace
}  // namespace kvmcore
