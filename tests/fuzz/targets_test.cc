#include "fuzz/targets.h"

#include "support/files.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore::fuzz {
namespace {

TEST(FuzzTargets, ReplayTheirCorpus) {
  const ScratchDirectory corpus;
  const std::string archive = KVMCORE_SOURCE_DIR "/tests/fuzz/corpus.tar.xz";
  ASSERT_EQ(Execute({"tar", "-xf", archive, "-C", corpus.path()}).status, 0);
  for (const Target& target : kTargets) {
    uint64_t taken = 0;
    for (const auto& file : std::filesystem::directory_iterator(corpus.path() / target.name)) {
      EXPECT_NO_THROW(taken += target.run(Input(ReadFile(file)))) << file;
    }
    // The corpus's migrations are of an x86-64 guest, which an arm64 target must refuse.
    const bool is_foreign = kOnArm64 && std::string_view(target.name) == "migration";
    EXPECT_EQ(taken == 0, is_foreign) << target.name << " took " << taken;
  }
}

}  // namespace
}  // namespace kvmcore::fuzz
