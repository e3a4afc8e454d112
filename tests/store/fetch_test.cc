// Reading from a store that is slow or faulty, through the cache on disk.
#include "base/thread.h"
#include "store/disk_cache.h"
#include "store/patient_store.h"
#include "store/store_fixture.h"

namespace kvmcore {
namespace {

namespace fs = std::filesystem;

struct StoreFetch : StoreFixture {
  StoreFetch() { Must(Store().Push(Make("one", memory), "one")); }

  static MemoryStore::Hook OnPacks(const MemoryStore::Hook& hook) {
    return [hook](const std::string& call, const std::stop_token& stop) {
      return call.starts_with("get packs/") ? hook(call, stop) : absl::OkStatus();
    };
  }

  std::vector<fs::path> CacheFiles() const {
    return {fs::directory_iterator(OnHost("").cache_directory), {}};
  }
  void AgeTheCache() const {
    for (const fs::path& file : CacheFiles()) {
      last_write_time(file, last_write_time(file) - std::chrono::minutes(1));
    }
  }

  const std::string memory = Pages(8_MiB, 1);
};

TEST_F(StoreFetch, ASecondReaderOnTheHostFetchesNothing) {
  EXPECT_TRUE(Must(MemoryOf(Store().Open("one"))) == memory);
  const auto no_packs = OnPacks([](auto&&...) { return absl::InternalError("it fetched"); });
  EXPECT_TRUE(Must(MemoryOf(Through(no_packs).Open("one"))) == memory);
}

TEST_F(StoreFetch, ReadingInOrderTakesFewRequests) {
  std::atomic<int> requests = 0;
  const auto slow = [&](const auto&, const std::stop_token& stop) {
    ++requests;
    SleepUnlessStopped(std::chrono::milliseconds(20), stop);
    return absl::OkStatus();
  };
  EXPECT_TRUE(Must(MemoryOf(Through(OnPacks(slow)).Open("one"))) == memory);
  EXPECT_LT(requests, 128 / 4);
}

TEST_F(StoreFetch, AnotherHostSeesANewPushOnceTheNameIsStale) {
  ASSERT_OK(Store().Open("one"));
  ASSERT_OK(Store("other").Push(Make("two", Pages(2_MiB, 2)), "one"));
  AgeTheCache();
  EXPECT_TRUE(Must(MemoryOf(Store().Open("one"))) == Pages(2_MiB, 2));
}

TEST_F(StoreFetch, AWarmSnapshotNeedsNoStore) {
  StoreOptions options = OnHost("");
  options.cache_size = 10_MiB;
  const SnapshotStore store(objects, options);
  ASSERT_OK(store.Warm("one"));
  AgeTheCache();
  for (const int seed : {2, 3}) {  // The second needs the room of one of those before it.
    ASSERT_OK(store.Push(Make("other", Pages(8_MiB, seed)), "other"));
    ASSERT_OK(MemoryOf(store.Open("other")));
  }
  const auto gone = [](const auto&, const auto&) { return absl::NotFoundError("it is gone"); };
  EXPECT_TRUE(Must(MemoryOf(Through(gone).Open("one"))) == memory);
}

TEST_F(StoreFetch, ACacheThatIsTooSmallKeepsToItsSize) {
  for (const uint64_t size : {uint64_t{0}, 1_MiB}) {
    StoreOptions options = OnHost(std::to_string(size));
    options.cache_size = size;
    const SnapshotStore store(objects, options);
    EXPECT_TRUE(Must(MemoryOf(store.Open("one"))) == memory);
    EXPECT_LE(Must(store::DiskCache::Open(options)).HeldBytes(), size + 64_KiB);
    EXPECT_THAT(store.Warm("one"), FailsAs(Code::kResourceExhausted, FormatSize(size)));
  }
}

TEST_F(StoreFetch, OnlyWhatIsIdleIsEvicted) {
  ASSERT_OK(Store().Push(Make("two", Pages(8_MiB, 2)), "two"));
  StoreOptions options = OnHost("");
  options.cache_size = 6_MiB;
  const SnapshotStore store(objects, options);
  const std::string foreign =
      shelf.directory.Write("host-/" + std::string(32, 'a') + ".txt", "mine");
  {
    const Snapshot in_use = Must(store.Warm("one"));
    EXPECT_THAT(store.Warm("two"), HasCode(Code::kResourceExhausted));
  }
  EXPECT_OK(store.Warm("two"));
  EXPECT_LE(Must(store::DiskCache::Open(options)).HeldBytes(), 6_MiB);
  EXPECT_EQ(ReadFile(foreign), "mine");
}

TEST_F(StoreFetch, WhateverACrashDoesToTheCacheIsMended) {
  ASSERT_OK(Store().Warm("one"));
  for (const fs::path& file : CacheFiles()) {
    if (is_empty(file)) continue;
    FlipByte(file, file_size(file) - 100);
    EXPECT_TRUE(Must(MemoryOf(Store().Open("one"))) == memory) << file;
    resize_file(file, file_size(file) / 2);
    EXPECT_TRUE(Must(MemoryOf(Store().Open("one"))) == memory) << file;
  }
}

TEST_F(StoreFetch, ADamagedChunkIsAnErrorThatNamesItsPack) {
  const std::string key = objects->Keys("packs/").at(0);
  std::string pack = Must(objects->Get(key, 0, 1_GiB, {}));
  pack[pack.size() / 2] ^= 1;
  ASSERT_OK(objects->Put(key, pack, {}));
  EXPECT_THAT(MemoryOf(Store().Open("one")), FailsWith(key));

  ASSERT_OK(objects->Delete(key, {}));  // The cure that it gives.
  ASSERT_OK(Store().Push(Must(Snapshot::Open(shelf["one"])), "one"));
  EXPECT_TRUE(Must(MemoryOf(Store().Open("one"))) == memory);
}

TEST_F(StoreFetch, PassingFaultsAreRetriedAndOthersAreNot) {
  std::atomic<int> calls = 0;
  const auto flaky = [&](const auto&, const auto&) {
    return ++calls % 3 == 0 ? absl::OkStatus() : absl::UnavailableError("not now");
  };
  EXPECT_TRUE(Must(MemoryOf(Through(flaky).Open("one"))) == memory);

  calls = 0;
  const auto forbidden = [&](const auto&, const auto&) {
    ++calls;
    return absl::PermissionDeniedError("never");
  };
  EXPECT_THAT(Through(forbidden, "other").Open("one"), FailsAs(Code::kPermissionDenied, "never"));
  EXPECT_EQ(calls, 1);
}

TEST_F(StoreFetch, ARequestThatHangsIsOvertaken) {
  std::atomic<int> calls = 0;
  std::atomic<bool> was_told_to_stop = false;
  const auto first_hangs = [&](const auto&, const std::stop_token& stop) {
    if (calls++ != 0) return absl::OkStatus();
    was_told_to_stop = !SleepUnlessStopped(std::chrono::minutes(1), stop);
    return absl::CancelledError();
  };
  EXPECT_OK(Through(first_hangs).Open("one"));
  EXPECT_TRUE(was_told_to_stop);
}

TEST_F(StoreFetch, LongASlowLinkBringsOnePairOfWarnings) {
  const auto slow = objects->With([](const auto&, const std::stop_token& stop) {
    SleepUnlessStopped(std::chrono::milliseconds(2500), stop);
    return absl::OkStatus();
  });
  std::vector<absl::Status> warnings;
  const store::PatientStore patient(
      slow, {.on_warning = [&](const absl::Status& why) { warnings.push_back(why); }});
  const std::string key = Must(objects->List("packs/", {})).at(0).key;
  for (int i = 0; i < 3; ++i) ASSERT_OK(patient.Get(key, 0, 1));
  EXPECT_THAT(warnings, testing::ElementsAre(FailsWith("waiting"), FailsWith("answers again")));
}

TEST_F(StoreFetch, AnOutageEndsAtTheDeadlineOrWhenItIsCancelled) {
  const auto out = objects->With(OnPacks([](auto&&...) { return absl::UnavailableError("out"); }));
  StoreOptions options = OnHost("");
  options.deadline = std::chrono::milliseconds(200);
  EXPECT_THAT(MemoryOf(SnapshotStore(out, options).Open("one")), FailsWith("0.2 s: out"));

  const std::stop_source cancel;
  options.deadline = std::chrono::hours(1);
  options.cancel = cancel.get_token();
  const Snapshot opened = Must(SnapshotStore(out, options).Open("one"));
  const std::jthread reader([&] { EXPECT_THAT(MemoryOf(opened), FailsWith("cancelled")); });
  Dawdle();
  cancel.request_stop();
}

}  // namespace
}  // namespace kvmcore
