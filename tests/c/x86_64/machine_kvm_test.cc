// The C API's machines in this process. The Python package's tests cover those in a vmm.
#include <sys/fsuid.h>

#include <future>

#include "base/file.h"
#include "support/c_api.h"
#include "support/wiretap.h"

namespace kvmcore {
namespace {

class CApi : public testing::Test {
 protected:
  // The guest waits for a letter that says how it is to stop.
  static absl::Status Boot(CMachine& machine, COptions&& options = {}) {
    options.Add("kernel", GuestPath("stop")).Add("memory", "32M").Add("cmdline", "i");
    absl::Status made = machine.Make(options);
    if (made.ok()) machine.ReadLine();
    return made;
  }

  static kvmcore_end EndAfter(const CMachine& machine, std::string_view letter) {
    machine.Type(letter);
    return Must(machine.Wait());
  }

  const ScratchDirectory files_;
  const std::string snapshot_ = files_.path() / "snapshot";
  CMachine machine_;
};

TEST_F(CApi, SaysHowARunHasEnded) {
  for (const auto& [letter, end] : std::map<std::string, kvmcore_end>{
           {"p", KVMCORE_END_POWER_OFF}, {"r", KVMCORE_END_REBOOT}, {"v", KVMCORE_END_PANIC}}) {
    ASSERT_OK(Boot(machine_));
    EXPECT_THAT(machine_.Wait({{"timeout", "1ms"}}), FailsInC(KVMCORE_TIMED_OUT));
    EXPECT_EQ(EndAfter(machine_, letter), end);
    EXPECT_THAT(machine_.Save(snapshot_), FailsInC(KVMCORE_STOPPED));
  }
}

TEST_F(CApi, NamesTheOptionThatIsWrong) {
  const auto refusal = [](const std::string& fact) {
    return FailsInC(KVMCORE_INVALID_ARGUMENT, fact);
  };
  EXPECT_THAT(Boot(machine_, {{"memroy", "1G"}}), refusal("memroy"));
  EXPECT_THAT(Boot(machine_, {{"cpus", "two"}}), refusal("option cpus"));
  EXPECT_THAT(Boot(machine_, {{"memory-limit", "1K"}}), refusal("16 MiB"));
  EXPECT_THAT(Boot(machine_, {{"entropy", "perhaps"}}), refusal("perhaps"));
  EXPECT_THAT(Boot(machine_, {{"swap", "/var/tmp"}}), refusal("storage"));
  EXPECT_THAT(Boot(machine_, {{"vmm", VmmPath()}}), refusal("a descriptor for console"));
  EXPECT_THAT(machine_.Make({{"kernel", "/none"}}), FailsInC(KVMCORE_NOT_FOUND, "/none"));
  EXPECT_THAT(Took(kvmcore_machine_pause(nullptr)), refusal("kvmcore_machine_pause"));
  EXPECT_THAT(Took(kvmcore_machine_create(nullptr, nullptr)), refusal("null"));

  ASSERT_OK(Boot(machine_));
  EXPECT_THAT(machine_.Save("s3://bucket/name"), refusal("s3://bucket/name"));
  EXPECT_THAT(machine_.Save(snapshot_, {{"memory", "1G"}}), refusal("with-disks"));
}

TEST_F(CApi, RefusesTooManyOptionsAndChildren) {
  COptions options;
  for (int i = 0; i < 4096; ++i) options.Add("env", "A=1");
  EXPECT_THAT(Took(kvmcore_options_add(options.get(), "env", "")),
              FailsInC(KVMCORE_EXHAUSTED, "4096"));

  ASSERT_OK(Boot(machine_));
  kvmcore_machine* child = nullptr;
  EXPECT_THAT(Took(kvmcore_machine_fork(machine_.get(), 1025, nullptr, &child)),
              FailsInC(KVMCORE_INVALID_ARGUMENT, "1024"));
}

TEST_F(CApi, RefusesOneSocketForSeveralChildren) {
  const COptions options = {
      {"kernel", GuestPath("stop")}, {"memory", "32M"}, {"cmdline", "i"}, {"vmm", VmmPath()}};
  kvmcore_machine* parent = nullptr;
  ASSERT_OK(Took(kvmcore_machine_create(options.get(), &parent)));
  std::array<kvmcore_machine*, 2> children{};
  const COptions shared = {{"api-sock", files_.path() / "api"}};
  EXPECT_THAT(Took(kvmcore_machine_fork(parent, 2, shared.get(), children.data())),
              FailsInC(KVMCORE_INVALID_ARGUMENT, "api-sock"));
  kvmcore_machine_free(parent);
}

TEST_F(CApi, CancellingEndsAWaitButNotTheMachineThatThoseOptionsMade) {
  COptions made_with = {{"kernel", GuestPath("stop")}, {"memory", "32M"}, {"cmdline", "i"}};
  ASSERT_OK(machine_.Make(made_with));
  kvmcore_options_cancel(made_with.get());
  EXPECT_EQ(machine_.ReadLine(), "up");

  const COptions options;
  auto waited = std::async(std::launch::async, [&] { return machine_.Wait(options); });
  Dawdle();
  kvmcore_options_cancel(options.get());
  EXPECT_THAT(waited.get(), FailsInC(KVMCORE_CANCELLED));
  EXPECT_THAT(machine_.Save(snapshot_, options), FailsInC(KVMCORE_CANCELLED));
  EXPECT_EQ(EndAfter(machine_, "p"), KVMCORE_END_POWER_OFF);
}

TEST_F(CApi, AConsoleThatNobodyReadsDoesNotHoldUpTheEnd) {
  const Pipe console;
  COptions options = {{"kernel", GuestPath("chatter")}, {"memory", "32M"}};
  kvmcore_machine* machine = nullptr;
  ASSERT_OK(Took(kvmcore_machine_create(options.AddFd("console", console.writer).get(), &machine)));
  pollfd room = {.fd = console.writer.get(), .events = POLLOUT, .revents = 0};
  EXPECT_TRUE(Eventually([&] { return poll(&room, 1, 0) == 0; }));
  kvmcore_machine_free(machine);
}

TEST_F(CApi, AChildHasItsParentsLatestLimitAndOutlivesIt) {
  ASSERT_OK(Boot(machine_, {{"memory-limit", "20M"}}));
  ASSERT_OK(Took(kvmcore_machine_update(machine_.get(), COptions{{"memory-limit", "17M"}}.get())));
  CMachine child;
  ASSERT_OK(child.Make({}, machine_.Forking()));
  machine_.Free();

  kvmcore_bytes json = {};
  ASSERT_OK(Took(kvmcore_machine_counters(child.get(), &json)));
  EXPECT_THAT(TakeText(json), HasSubstr(std::to_string(17_MiB)));
  EXPECT_EQ(EndAfter(child, "r"), KVMCORE_END_REBOOT);
}

TEST_F(CApi, AFailedMoveSaysWhetherTheGuestMustBeTakenBack) {
  const auto move_cut_at = [&](Wiretap::Kind kind) {
    SocketPair source;
    SocketPair target;
    const Wiretap tap(std::move(source.other), std::move(target.other),
                      Wiretap::At(kind, Wiretap::Action::kCut));
    const std::jthread receiver([&] {
      EXPECT_FALSE(
          CMachine().Make({}, std::bind_front(kvmcore_machine_receive, target.one.get())).ok());
    });
    return Took(kvmcore_machine_migrate(machine_.get(), source.one.get(), nullptr));
  };
  ASSERT_OK(Boot(machine_));
  EXPECT_THAT(move_cut_at(Wiretap::Kind::kReady), FailsInC(KVMCORE_FAILED));
  EXPECT_THAT(move_cut_at(Wiretap::Kind::kGo), FailsInC(KVMCORE_HANDED_OVER));
  ASSERT_OK(Took(kvmcore_machine_take_back(machine_.get())));
  EXPECT_EQ(EndAfter(machine_, "r"), KVMCORE_END_REBOOT);
}

TEST_F(CApi, ASnapshotGoesThroughAStore) {
  const std::string store = "file://" + files_.path().native() + "/store";
  const std::string url = store + "/name";
  const std::string pulled = files_.path() / "pulled";
  const std::string cache = files_.path() / "cache";
  const COptions options = {{"store-cache-dir", cache}};
  const auto names = [&] {
    kvmcore_bytes lines = {};
    Must(Took(kvmcore_store_list(store.c_str(), options.get(), &lines)));
    return TakeText(lines);
  };

  ASSERT_OK(Boot(machine_));
  ASSERT_OK(machine_.Save(snapshot_, {{"live", ""}}));
  ASSERT_OK(Took(kvmcore_snapshot_push(snapshot_.c_str(), url.c_str(), options.get())));
  EXPECT_EQ(names(), "name\n");
  EXPECT_OK(Took(kvmcore_snapshot_verify(url.c_str(), nullptr)));
  ASSERT_OK(Took(kvmcore_snapshot_pull(url.c_str(), pulled.c_str(), options.get())));
  for (const std::string& name : {url, pulled}) {
    ASSERT_OK(machine_.Make({{"store-cache-dir", cache}}, CMachine::Restoring(name)));
    EXPECT_EQ(EndAfter(machine_, "r"), KVMCORE_END_REBOOT);
  }

  ASSERT_OK(Took(kvmcore_snapshot_remove(url.c_str(), options.get())));
  ASSERT_OK(Took(kvmcore_store_collect(store.c_str(), options.get())));
  EXPECT_EQ(names(), "");
  EXPECT_TRUE(is_empty(files_.path() / "store/packs"));
  std::filesystem::resize_file(pulled + "/memory", 100);
  EXPECT_THAT(Took(kvmcore_snapshot_verify(pulled.c_str(), nullptr)), FailsWith("memory"));
}

TEST_F(CApi, DescriptorsStandInForTheKernelAndForASnapshotsDirectory) {
  COptions options = {{"memory", "32M"}, {"cmdline", "i"}};
  const std::string kernel = files_.Write("kernel", ReadFile(GuestPath("stop")));
  options.AddFd("kernel", Fd(open(kernel.c_str(), O_RDONLY | O_CLOEXEC)));
  std::filesystem::remove(kernel);
  ASSERT_OK(machine_.Make(options));
  EXPECT_EQ(machine_.ReadLine(), "up");

  const Fd directory(open(files_.path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const std::string name = fmt::format("/proc/self/fd/{}", directory.get());
  ASSERT_OK(machine_.Save(name));
  ASSERT_OK(machine_.Make({}, CMachine::Restoring(name)));
  EXPECT_EQ(EndAfter(machine_, "r"), KVMCORE_END_REBOOT);
}

TEST_F(CApi, ADescriptorGivesItsOwnAccessToAFileThatCannotBeOpened) {
  const std::string path = files_.Write("file", "x");
  const Fd held(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::filesystem::permissions(path, std::filesystem::perms::none);
  std::jthread([&] {
    setfsuid(65534);  // For this thread alone, and only root needs it.
    EXPECT_FALSE(OpenPathOrDescriptor(path, O_RDONLY));
    EXPECT_TRUE(OpenPathOrDescriptor(PathOfDescriptor(held.get()), O_RDONLY));
    EXPECT_FALSE(OpenPathOrDescriptor(PathOfDescriptor(held.get()), O_RDWR));
  }).join();
}

}  // namespace
}  // namespace kvmcore
