// Copies through the agent, which here runs on the host, and from one that lies.
#include <sys/stat.h>

#include "sandbox/wire/tree.h"
#include "support/host_agent.h"
#include "support/scripted_agent.h"
#include "support/testing.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;
using wire::Fields;
using wire::Kind;

// A line for each thing below the directory, in order.
std::string Inventory(const fs::path& directory) {
  constexpr auto kScript = R"(cd "$0"; find . -mindepth 1 \( -type l -printf '%p %l\n' \
    -o -type d -printf '%p %m\n' -o -printf '%p %m %T@ ' -exec md5sum {} \; \) | LC_ALL=C sort)";
  return Execute({"sh", "-ec", kScript, directory}).out;
}

class AgentCopy : public testing::Test {
 protected:
  absl::Status CopyIn(const std::string& from, const std::string& to) const {
    return agent_.client().CopyIn(host_.path() / from, guest_.path() / to);
  }
  absl::Status CopyOut(const std::string& from, const std::string& to,
                       uint64_t most = 1_GiB) const {
    return agent_.client().CopyOut(guest_.path() / from, host_.path() / to, most);
  }

  const ScratchDirectory host_;
  const ScratchDirectory guest_;
  const HostAgent agent_;
};

TEST_F(AgentCopy, ATreeComesBackAsItWent) {
  create_directories(host_.path() / "tree/deep/empty");
  host_.Write("tree/deep/large", ReadFile(VmmPath()).substr(0, 3_MiB));
  host_.Write("tree/-a b\n=\xff", "");
  fs::permissions(host_.Write("tree/program", "#!/bin/sh"), fs::perms(0750));
  fs::create_symlink("../nowhere", host_.path() / "tree/link");

  ASSERT_OK(CopyIn("tree", ""));
  ASSERT_OK(CopyOut("tree", "back"));
  EXPECT_THAT(Inventory(host_.path() / "back"), HasSubstr("./program 750"));
  EXPECT_EQ(Inventory(host_.path() / "back"), Inventory(host_.path() / "tree"));
}

TEST_F(AgentCopy, WritesAndReadsAFileFromMemory) {
  const AgentClient& agent = agent_.client();
  const fs::path file = guest_.path() / "file";
  for (const std::string& bytes : {ReadFile(VmmPath()).substr(0, 1_MiB + 1), std::string()}) {
    ASSERT_OK(agent.WriteFile(file, bytes, 0755));
    EXPECT_TRUE(ReadFile(file) == bytes);
    EXPECT_TRUE(Must(agent.ReadFile(file)) == bytes);
  }
  for (const uint32_t mode : {0400, 0666, 0775}) {
    ASSERT_OK(agent.WriteFile(file, "x", mode));
    EXPECT_EQ(status(file).permissions(), fs::perms(mode));
  }

  create_directory(guest_.path() / "folder");
  EXPECT_THAT(agent.WriteFile(guest_.path() / "folder", "x", 0644), FailsWith("Is a directory"));
  EXPECT_THAT(agent.WriteFile(guest_.path() / "none/file", "x", 0644),
              FailsAs(Code::kNotFound, "none"));
  EXPECT_THAT(agent.ReadFile(guest_.path() / "folder"), FailsAs(Code::kInvalidArgument, "folder"));
  fs::resize_file(file, kMaxGathered + 1);
  EXPECT_THAT(agent.ReadFile(file), FailsAs(Code::kResourceExhausted, "256 MiB"));
}

TEST_F(AgentCopy, NamesItsTargetAsCpDoes) {
  create_directory(host_.path() / "tree");
  host_.Write("tree/a", "1");
  for (const char* to : {"", "renamed"}) EXPECT_OK(CopyIn("tree/a", to));
  for (const char* to : {"new/", "new"}) EXPECT_OK(CopyIn("tree/", to));
  create_directory(guest_.path() / "old");
  EXPECT_OK(CopyIn("tree/.", "old"));
  for (const char* made : {"a", "renamed", "new/a", "new/tree/a", "old/a"}) {
    EXPECT_EQ(ReadFile(guest_.path() / made), "1") << made;
  }
}

TEST_F(AgentCopy, AFailureNamesThePathAndLosesNothing) {
  guest_.Write("large", std::string(1_MiB, 'a'));
  host_.Write("kept", "old");
  const std::string before = Inventory(host_.path());
  EXPECT_THAT(CopyOut("large", "kept", 1_MiB - 1), FailsAs(Code::kResourceExhausted, "1048575"));
  EXPECT_THAT(CopyOut("none", "kept"), FailsAs(Code::kNotFound, "none"));
  EXPECT_THAT(CopyOut("", "kept"), FailsWith("kept"));
  EXPECT_THAT(CopyOut("large", "none/"), FailsWith("none/"));
  EXPECT_THAT(CopyIn("none", ""), FailsAs(Code::kNotFound, "none"));
  EXPECT_THAT(CopyIn("kept", "no/where"), FailsWith("no/where"));
  EXPECT_THAT(agent_.client().CopyOut("/dev/zero", host_.path(), 1_GiB), FailsWith("/dev/zero"));
  EXPECT_EQ(Inventory(host_.path()), before);
}

TEST_F(AgentCopy, EntriesWithNoDataCountAgainstItsLimit) {
  create_directories(guest_.path() / "tree/directory");
  guest_.Write("tree/empty", "");
  fs::create_symlink("nowhere", guest_.path() / "tree/link");
  EXPECT_THAT(CopyOut("tree", "less", 12_KiB - 1), HasCode(Code::kResourceExhausted));
  EXPECT_OK(CopyOut("tree", "enough", 12_KiB));
}

class LyingCopy : public testing::Test {
 protected:
  LyingCopy() {
    create_directory(target_);
    create_directory(outside_);
    files_.Write("outside/file", "safe");
    before_ = Inventory(outside_);
  }
  ~LyingCopy() override {
    EXPECT_EQ(Inventory(outside_), before_);
    EXPECT_EQ(std::distance(fs::directory_iterator(files_.path()), {}), 2);
  }

  static std::string Entry(Kind kind, const std::string& name, const std::string& target = "") {
    return FrameOf(kind,
                   Fields().Add("name", name).Add("mode", 06777).Add("target", target).bytes());
  }
  static std::string File(const std::string& name) {
    return Entry(Kind::kFile, name) + FrameOf(Kind::kData, "lie") + FrameOf(Kind::kEnd);
  }
  static std::string Directory(const std::string& name, const std::string& children) {
    return Entry(Kind::kDirectory, name) + children + FrameOf(Kind::kEnd);
  }
  absl::Status Receive(const std::string& tree, const fs::path& into = "") const {
    ScriptedAgent agent(FrameOf(Kind::kAccepted) + tree + FrameOf(Kind::kDone));
    return agent.client().CopyOut("/asked", into.empty() ? target_ : target_ / into, 1_GiB);
  }

  const ScratchDirectory files_;
  const fs::path target_ = files_.path() / "target";
  const fs::path outside_ = files_.path() / "outside";
  std::string before_;
};

TEST_F(LyingCopy, CannotChooseTheTopNameOrADangerousMode) {
  ASSERT_OK(Receive(File("../outside/file")));
  EXPECT_EQ(ReadFile(target_ / "asked"), "lie");
  EXPECT_EQ(status(target_ / "asked").permissions() & ~fs::perms(0755), fs::perms::none);

  const mode_t former = umask(0077);
  EXPECT_OK(Receive(Directory("", File("a")), "private"));
  umask(former);
  for (const char* made : {"private", "private/a"})
    EXPECT_EQ(status(target_ / made).permissions(), fs::perms::owner_all);
}

TEST_F(LyingCopy, CannotLeaveByAName) {
  for (const std::string& name : std::vector<std::string>{
           "..", ".", "", "../../outside/file", outside_ / "file", "a/", std::string(256, 'a')}) {
    EXPECT_FALSE(Receive(Directory("", File(name))).ok()) << name;
    EXPECT_FALSE(Receive(Directory("", Directory(name, File("file")))).ok()) << name;
  }
}

TEST_F(LyingCopy, CannotLeaveByALinkOfItsOwn) {
  const std::string to_directory = Entry(Kind::kLink, "way", outside_);
  const std::string to_file = Entry(Kind::kLink, "file", outside_ / "file");
  EXPECT_FALSE(Receive(to_directory).ok());
  EXPECT_FALSE(Receive(Directory("", to_directory + Directory("way", File("file")))).ok());
  EXPECT_OK(Receive(Directory("", to_file + File("file"))));
  // Nor in a later copy, whose target the user names.
  EXPECT_THAT(Receive(File(""), "asked/way"), FailsWith("is a link"));
}

TEST_F(LyingCopy, CannotNestWithoutEnd) {
  std::string tree;
  for (size_t depth = 0; depth < wire::kMaxTreeDepth; ++depth) tree = Directory("d", tree);
  EXPECT_OK(Receive(tree));
  EXPECT_THAT(Receive(Directory("d", tree)), FailsWith("256"));
}

}  // namespace
}  // namespace kvmcore::sandbox
