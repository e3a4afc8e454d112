#include "kvmcore/devices/uart.h"

#include "base/bits.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

enum Register : uint8_t { kData, kIer, kIirFcr, kLcr, kMcr, kLsr, kMsr };

struct UartTest : testing::Test {
  uint8_t In(Register offset) const {
    uint8_t value = 0;
    uart->Read(offset, WritableBytesOf(value));
    return value;
  }
  void Out(Register offset, uint8_t value) const { uart->Write(offset, BytesOf(value)); }
  std::string Drain() const {
    std::string received;
    while (In(kLsr) & 1) received += static_cast<char>(In(kData));
    return received;
  }

  std::string output;
  int room_calls = 0;
  bool line = false;
  std::unique_ptr<Uart> uart =
      Uart::Create({[this](std::string_view text) { output += text; }, [this] { ++room_calls; }},
                   [this](bool asserted) { EXPECT_NE(std::exchange(line, asserted), asserted); });
};

TEST_F(UartTest, TheDivisorLatchHidesTheDataRegister) {
  Out(kLcr, 0x83);
  Out(kData, 0x34);
  Out(kIer, 0x12);
  EXPECT_EQ(In(kIer) << 8 | In(kData), 0x1234);
  Out(kLcr, 0x03);
  Out(kData, 'a');
  EXPECT_EQ(In(kIer), 0);
  EXPECT_EQ(output, "a");
}

TEST_F(UartTest, InputSurvivesADriversProbing) {
  uart->Send("early");
  Out(kIirFcr, 0x07);
  In(kData);
  Out(kMcr, 0x1a);
  EXPECT_EQ(Drain(), "");
  Out(kMcr, 0x03);
  EXPECT_EQ(Drain(), "early");
}

TEST_F(UartTest, InterruptsComeInOrderOfPriority) {
  Out(kMcr, 0x03);
  Out(kIirFcr, 0x01);
  uart->Send("x");
  EXPECT_FALSE(line);
  Out(kIer, 0x03);
  EXPECT_EQ(In(kIirFcr), 0xc4);
  EXPECT_EQ(In(kData), 'x');
  EXPECT_TRUE(line);
  EXPECT_EQ(In(kIirFcr), 0xc2);
  EXPECT_FALSE(line);
  EXPECT_EQ(In(kIirFcr), 0xc1);
  Out(kData, 'y');
  EXPECT_TRUE(line);
}

TEST_F(UartTest, LoopbackHasASixteenByteFifo) {
  Out(kIirFcr, 0x01);
  Out(kMcr, 0x1a);
  EXPECT_EQ(In(kMsr), 0x90);
  for (int i = 0; i < 17; ++i) Out(kData, 'z');
  EXPECT_EQ(In(kLsr), 0x63);
  EXPECT_EQ(In(kLsr), 0x61);
  EXPECT_EQ(Drain(), std::string(16, 'z'));
  EXPECT_EQ(output, "");
}

TEST_F(UartTest, SaysWhenThereIsRoomAgain) {
  EXPECT_EQ(uart->Send(std::string(5000, 'x')), Uart::kInputCapacity);
  Out(kMcr, 0x03);
  EXPECT_EQ(room_calls, 0);
  EXPECT_EQ(Drain().size(), Uart::kInputCapacity);
  EXPECT_EQ(room_calls, 1);
}

TEST_F(UartTest, RestoresOnlyAStateThatCouldBe) {
  const UartState state = {.ier = 1, .mcr = 3, .looped_back = "a", .input = "b"};
  ASSERT_OK(uart->Restore(state));
  EXPECT_TRUE(line);
  UartState bad = state;
  bad.ier = 0x10;
  EXPECT_THAT(uart->Restore(bad), FailsWith("reserved bits"));
  bad = state;
  bad.input.resize(Uart::kInputCapacity + 1);
  EXPECT_THAT(uart->Restore(bad), FailsWith("more input"));
  EXPECT_EQ(uart->Save(), state);
  EXPECT_EQ(Drain(), "ab");
}

}  // namespace
}  // namespace kvmcore
