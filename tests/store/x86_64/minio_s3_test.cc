// A real S3 server, behind a relay that makes trouble.
#include <csignal>

#include "kvmcore/store/snapshot_store.h"
#include "store/parallel.h"
#include "store/patient_store.h"
#include "store/x86_64/stored_guests.h"
#include "support/s3_server.h"

namespace kvmcore {
namespace {

struct Minio : StoredGuests {
  static void SetUpTestSuite() { server = std::make_unique<S3Server>(); }
  static void TearDownTestSuite() { server.reset(); }

  Words VmmOn(const std::string& host, Words words) const override {
    words.insert(words.begin(), VmmPath());
    return S3Server::AsClient(S3Server::Options(relay->port()).endpoint, Path(host), words);
  }
  std::string Url(const std::string& name) const override {
    return fmt::format("s3://bucket/a b+c&é=%41/{}/{}", shelf.directory.path().filename().native(),
                       name);
  }
  std::shared_ptr<ObjectStore> Objects() const {
    return Must(OpenObjectStore(Url(""), S3Server::Options(relay->port())));
  }

  static inline std::unique_ptr<S3Server> server;
  std::unique_ptr<HttpRelay> relay = std::make_unique<HttpRelay>(server->port());
};

TEST_F(Minio, TakesOddNamesAndListsOverAThousandKeysThroughFaults) {
  std::vector<std::string> keys = {"f/a b", "f/a+b", "f/é日本", "f/%2F?#&=~*'\"<>", "f/x.."};
  while (keys.size() < 1100) keys.push_back(fmt::format("f/é +{}", keys.size()));
  const store::PatientStore steady(Objects(), {});
  ASSERT_OK(
      store::InParallel(keys.size(), 8, [&](size_t i) { return steady.Put(keys[i], keys[i]); }));
  for (size_t i = 0; i < 5; ++i) EXPECT_EQ(Must(steady.Get(keys[i], 2, 100)), keys[i].substr(2));
  EXPECT_EQ(Must(steady.Get(keys[0], 100, 1)), "");
  EXPECT_THAT(steady.Get("f/none", 0, 1), HasCode(Code::kNotFound));

  relay = std::make_unique<HttpRelay>(server->port(), RelayHabits{.fails_one_in = 2});
  std::vector<std::string> listed;
  for (const ObjectInfo& object : Must(store::PatientStore(Objects(), {}).List("f/"))) {
    listed.push_back(object.key);
    EXPECT_LT(abs(std::chrono::system_clock::now() - object.modified), std::chrono::minutes(5));
  }
  std::ranges::sort(keys);
  EXPECT_TRUE(listed == keys);
}

TEST_F(Minio, EveryCommandOutlastsARelayThatFailsAFifthOfAllRequests) {
  relay = std::make_unique<HttpRelay>(server->port(), RelayHabits{.fails_one_in = 5});
  PushChecker("checker é+ 1");
  const std::string disk = PushScribe("scribe");
  EXPECT_EQ(Check(Restoring("checker é+ 1")).out, "intact");
  EXPECT_TRUE(Scribe(Restoring("scribe"), disk).Agrees());

  ASSERT_EQ(Vmm({"snapshot", "remove", Url("scribe")}).status, 0);
  ASSERT_EQ(Vmm({"snapshot", "collect", Url("")}).status, 0);
  EXPECT_THAT(Vmm({"snapshot", "list", Url("")}).out, testing::EndsWith("  checker é+ 1\n"));
  ASSERT_EQ(Vmm({"snapshot", "pull", Url("checker é+ 1"), Path("pulled")}).status, 0);
  EXPECT_EQ(Check({VmmPath(), "restore", Path("pulled"), "--cache-size", "0"}).out, "intact");
  EXPECT_GE(relay->counts().faults, 14);  // Each of its kinds, twice.
}

TEST_F(Minio, ClonesThatStartTogetherShareWhatTheyFetchAndALaterOneFetchesNothing) {
  relay = std::make_unique<HttpRelay>(server->port(),
                                      RelayHabits{.delay = std::chrono::milliseconds(10)});
  PushChecker("checker");
  const uint64_t stored = relay->counts().bytes_up;
  {
    std::vector<std::jthread> clones;
    clones.reserve(4);
    for (int i = 0; i < 4; ++i) {
      clones.emplace_back([&] { EXPECT_EQ(Check(Restoring("checker")).out, "intact"); });
    }
  }
  EXPECT_LT(relay->counts().bytes_down, stored * 3 / 2);

  const uint64_t before = relay->counts().bytes_down;
  EXPECT_EQ(Check(Restoring("checker")).out, "intact");
  EXPECT_LT(relay->counts().bytes_down - before, 100);  // It confirms the name.
  EXPECT_THAT(Must(Objects()->List("leases/", {})), IsEmpty());
}

TEST_F(Minio, AGuestWaitsOutAnOutageAndTheOperatorIsTold) {
  const std::string disk = PushScribe("scribe");
  Scribe scribe(Restoring("scribe"), disk);
  EXPECT_TRUE(scribe.Agrees(0, 8));
  relay->SetOut(true);
  scribe.orders.Write("999 0 12000 8 0\n");
  EXPECT_THAT(scribe.vmm.process.AwaitMessage("vmm: warning: waiting"), HasSubstr("s3://bucket/"));

  relay->SetOut(false);
  EXPECT_THAT(scribe.vmm.process.AwaitLine("#999 "), testing::StartsWith("#999 0 "));
  EXPECT_TRUE(scribe.Agrees());
  scribe.vmm.process.AwaitMessage("answers again");
}

TEST_F(Minio, AGuestWaitsForKeysThatAreRenewedLateButACommandDoesNot) {
  const std::string disk = PushScribe("scribe");
  const auto with_keys_in_a_file = [&](Words words) {
    const std::string variable = "AWS_SHARED_CREDENTIALS_FILE=" + Path("keys");
    words.insert(std::ranges::find(words, VmmPath()),
                 {"env", "-u", "AWS_ACCESS_KEY_ID", "-u", "AWS_SECRET_ACCESS_KEY", variable});
    return words;
  };
  shelf.directory.Write("keys",
                        fmt::format("[default]\naws_access_key_id={}\naws_secret_access_key={}\n",
                                    S3Server::kKeyId, S3Server::kSecret));
  Scribe scribe(with_keys_in_a_file(Restoring("scribe")), disk);
  EXPECT_TRUE(scribe.Agrees(0, 8));

  relay->SetExpired(true);
  const Outcome listed =
      Execute(with_keys_in_a_file(VmmOn("other", {"snapshot", "list", Url("")})));
  EXPECT_THAT(listed.err, AllOf(HasSubstr("ExpiredToken"), Not(HasSubstr("waiting"))));
  shelf.directory.Write("keys", "");  // As while a program writes new ones there.
  scribe.orders.Write("999 0 12000 8 0\n");
  EXPECT_THAT(scribe.vmm.process.AwaitMessage("vmm: warning: waiting"), HasSubstr("ExpiredToken"));
  relay->SetExpired(false);
  EXPECT_THAT(scribe.vmm.process.AwaitLine("#999 "), testing::StartsWith("#999 0 "));
}

TEST_F(Minio, AnOutageEndsAGuestAtTheDeadlineAndDoesNotHoldUpAStop) {
  PushChecker("checker");
  const Pipe input;
  ServedVmm patient(Restoring("checker"), input.reader.get());
  input.Write("x");
  patient.process.AwaitOutput("X");
  relay->SetOut(true);
  input.Write("c7");

  const Outcome given_up = Check(Restoring("checker", {"--store-deadline", "1s"}));
  EXPECT_EQ(given_up.status, 1);
  EXPECT_EQ(given_up.out, "");
  EXPECT_THAT(given_up.err, HasSubstr("deadline of 1 s"));

  patient.process.AwaitMessage("waiting up to 300 s");
  kill(patient.process.pid(), SIGTERM);
  EXPECT_EQ(patient.process.Wait().status, 0);
}

TEST_F(Minio, CollectSparesARunningGuestUntilItIsKilled) {
  const std::string disk = PushScribe("scribe");
  const auto packs_after_collecting = [&] {
    EXPECT_EQ(Vmm({"snapshot", "collect", Url("")}).status, 0);
    return Must(Objects()->List("packs/", {}));
  };
  Scribe scribe(Restoring("scribe"), disk);
  scribe.Flush();
  ASSERT_EQ(Vmm({"snapshot", "remove", Url("scribe")}).status, 0);
  EXPECT_THAT(packs_after_collecting(), Not(IsEmpty()));
  EXPECT_TRUE(scribe.Agrees());

  kill(scribe.vmm.process.pid(), SIGKILL);
  scribe.vmm.process.Wait();
  EXPECT_THAT(packs_after_collecting(), IsEmpty());
}

TEST_F(Minio, TheGuestsProcessHasNoCredentialsAndNoClient) {
  const std::string disk = PushScribe("scribe");
  Scribe scribe(Restoring("scribe"), disk);
  EXPECT_TRUE(scribe.Agrees());
  const std::string process = fmt::format("/proc/{}/", scribe.vmm.process.pid());
  EXPECT_THAT(ReadFile(process + "environ"),
              AllOf(HasSubstr("AWS_ENDPOINT_URL"), Not(HasSubstr(S3Server::kSecret))));
  EXPECT_THAT(ReadFile(process + "maps"),
              AllOf(HasSubstr("libc.so"), Not(HasSubstr("libcurl")), Not(HasSubstr("libcrypto"))));
}

TEST_F(Minio, AWrongKeyOrBucketFailsAtOnceAndSaysSo) {
  S3Options wrong = S3Server::Options(relay->port());
  EXPECT_THAT(SnapshotStore(Must(OpenObjectStore("s3://absent", wrong))).List(),
              FailsWith("NoSuchBucket"));
  wrong.secret_access_key = "wrong";
  EXPECT_THAT(SnapshotStore(Must(OpenObjectStore("s3://bucket", wrong))).List(),
              FailsAs(Code::kPermissionDenied, "SignatureDoesNotMatch"));
  EXPECT_EQ(relay->counts().requests, 2);
}

}  // namespace
}  // namespace kvmcore
