#include "support/testing.h"

namespace kvmcore {
namespace {

TEST(ParseSize, ReadsSizesAsPeopleWriteThem) {
  for (const char* text : {"1536", "1536M", "1536mb", "1.5g", "1.5 GiB", " 1.50Gi\r\n", "1572864k",
                           "1610612736B", "01536"}) {
    EXPECT_EQ(Must(ParseSize(text)), 1536_MiB) << text;
  }
  EXPECT_EQ(Must(ParseSize(".5")), 512_KiB);
  EXPECT_EQ(Must(ParseSize("2.")), 2_MiB);
}

TEST(ParseSize, RoundsAFractionOfAByteUp) {
  EXPECT_EQ(Must(ParseSize("0.1K")), 103);
  EXPECT_EQ(Must(ParseSize("1.000000000000000000000000001K")), 1025);
}

TEST(ParseSize, RefusesWhatIsNotASize) {
  for (const char* text : {"", ".", "G", "-1G", "1,5G", "1.2.3", "1e3", "0x10", "2 G B", "2Q"}) {
    EXPECT_THAT(ParseSize(text), FailsAs(Code::kInvalidArgument)) << text;
  }
}

TEST(ParseSize, RefusesOverflow) {
  EXPECT_EQ(Must(ParseSize("18446744073709551615B")), ~uint64_t{0});
  for (const std::string& text : {std::string("18446744073709551616B"), std::string("16E"),
                                  std::string("17592186044416"), std::string(200, '9') + "E"}) {
    EXPECT_THAT(ParseSize(text), FailsWith("too large")) << text;
  }
}

TEST(FormatSize, PicksTheLargestUnit) {
  EXPECT_EQ(FormatSize(0), "0 B");
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(1536_MiB), "1.5 GiB");
  EXPECT_EQ(FormatSize(~uint64_t{0}), "16 EiB");
}

}  // namespace
}  // namespace kvmcore
