// Debian's kernel and its disk go from one lab to another, which has nothing but the URL.
#include "support/root_disk.h"
#include "support/s3_server.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

// The guest keeps a sum in its memory of a file on its disk. After a restore, it reads that again.
constexpr auto kRememberAndCompare = R"sh(
head -c 8000000 /dev/urandom >/noise; sum=$(md5sum </noise); sync; echo ready; read -r line
echo 3 >/proc/sys/vm/drop_caches; [ "$sum" = "$(md5sum </noise)" ] && echo "$line is intact")sh";

constexpr auto kSaveAndPush = R"(cd /var/tmp; cp "$1" root.img; shift; mkfifo input
"$@" --disk root.img,overlay --api-sock api <>input >console &
until grep -q ready console; do kill -0 $!; sleep 1; done
vmm ctl --api-sock api snapshot saved --with-disks; vmm snapshot push saved "$0"; kill $!)";

TEST(TwoLabs, LongAGuestAndItsDiskCrossWhileATenthOfAllRequestsFail) {
  const S3Server server;
  const HttpRelay relay(server.port(), {.fails_one_in = 10});
  const auto in_a_new_lab = [&](std::vector<std::string> script) {
    script.insert(script.begin(), {"PATH=" KVMCORE_BINARY_DIR "/bin:/usr/bin", "sh", "-ec"});
    std::vector<std::string> command =
        S3Server::AsClient(fmt::format("http://10.0.2.2:{}", relay.port()), "/var/tmp", script);
    command.insert(command.begin(),
                   {"env", "LAB_NETWORK=1", SourcePath("scripts/lab"), KVMCORE_ARCH, "--"});
    return Execute(command);
  };
  const std::string url = "s3://bucket/prefix/debian";

  const RootDisk disk(kRememberAndCompare);
  const ScratchDirectory seen_in_the_lab(KVMCORE_BINARY_DIR);
  const std::filesystem::path image = seen_in_the_lab.path() / "root.img";
  Execute({"cp", "--sparse=always", disk.path(), image});
  std::vector<std::string> first = LinuxGuest{.cpus = 2, .cmdline = "root=/dev/vda rw"}.Command();
  first.insert(first.begin(), {kSaveAndPush, url, image});
  const Outcome pushed = in_a_new_lab(first);
  ASSERT_EQ(pushed.status, 0) << pushed.out << pushed.err;
  remove(image);

  const Outcome restored = in_a_new_lab({R"(echo disk | vmm restore "$0")", url});
  EXPECT_EQ(restored.status, 0) << restored.err;
  EXPECT_THAT(restored.out, HasSubstr("disk is intact"));
  EXPECT_GT(relay.counts().faults, 6);
  fmt::print("{} requests, of which {} failed\n", relay.counts().requests, relay.counts().faults);
}

}  // namespace
}  // namespace kvmcore
