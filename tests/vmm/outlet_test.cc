#include "../../vmm/outlet.h"

#include <future>

#include "support/pipe.h"
#include "support/testing.h"

namespace vmm {
namespace {

std::string Numbers(size_t size) {
  std::string text;
  for (int number = 0; text.size() < size; ++number) text += std::to_string(number) + ' ';
  return text;
}

void WriteInPieces(Outlet& outlet, std::string_view text) {
  constexpr size_t kPiece = 1000;
  for (size_t done = 0; done < text.size(); done += kPiece) outlet.Write(text.substr(done, kPiece));
}

std::string ReadToTheEnd(const kvmcore::Fd& pipe) {
  std::string text;
  std::array<char, 4096> buffer;
  for (ssize_t count = 0; (count = read(pipe.get(), buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), count);
  }
  return text;
}

TEST(Outlet, AReaderThatKeepsReadingLosesNothing) {
  kvmcore::Pipe pipe;
  const std::string text = Numbers(2 * Outlet::kCapacity);
  auto reader = std::async(std::launch::async, ReadToTheEnd, std::cref(pipe.reader));
  {
    Outlet outlet(pipe.writer.get());
    WriteInPieces(outlet, text);
    outlet.Drain();
    EXPECT_EQ(outlet.dropped(), 0);
  }
  pipe.writer = {};
  EXPECT_TRUE(reader.get() == text);
}

TEST(Outlet, AReaderThatHasStoppedHoldsNobodyUpAndTheLossIsCounted) {
  kvmcore::Pipe pipe;
  const std::string text = Numbers(2 * Outlet::kCapacity);
  Outlet outlet(pipe.writer.get());
  WriteInPieces(outlet, text);
  outlet.Hurry();
  outlet.Drain();
  pipe.writer = {};
  const std::string arrived = ReadToTheEnd(pipe.reader);
  EXPECT_TRUE(text.starts_with(arrived));
  EXPECT_EQ(arrived.size() + outlet.dropped(), text.size());
}

}  // namespace
}  // namespace vmm
