#include "support/cap.h"
#include "support/files.h"
#include "support/testing.h"
#include "support/traces.h"

namespace kvmcore {
namespace {

constexpr auto kLine = " a-1 [003] d..2. 1.5: sched_switch: a:1 [120] S ==> b:2 [120]\n";

absl::StatusOr<TraceSummary> Play(const std::string& text) {
  Switches unused;
  std::istringstream stream(text);
  return PlayTrace(stream, AppendTo(unused));
}

TEST(SchedTrace, ThreeToolsTellOneStory) {
  const Switches ftrace = ParseTrace(ReadFile(TracePath("ftrace.txt")));
  EXPECT_EQ(ftrace.size(), 676);
  EXPECT_EQ(ParseTrace(ReadFile(TracePath("trace-cmd.txt"))), ftrace);
  const Switches perf = ParseTrace(ReadFile(TracePath("perf.txt")));
  EXPECT_EQ(perf.size(), 105);
  EXPECT_EQ(std::ranges::search(ftrace, perf).size(), 105);
  EXPECT_EQ(std::ranges::count_if(RecordedHackbench(40), &TaskSwitch::ended), 42);
}

TEST(SchedTrace, TakesAwkwardNamesAndPassesOverTheRest) {
  EXPECT_THAT(
      ParseTrace(
          "\xef\xbb\xbf# tracer: nop\r\n\r\nversion = 6\nCPU 1 is empty\ncpus=2\n"
          "Web Content-5 (    4) [001] d..2. 7.1: sched_switch: prev_comm=Web Content prev_pid=5 "
          "prev_prio=120 prev_state=R+ ==> next_comm=a next_pid=9 next_pid=6 next_prio=-1\r\n"
          " => __schedule\n"
          "x [1] y 6/6 [002] 8: 1 sched:sched_switch: x [1] y:6 [120] Z ==> a:3 [0] ==> :7 [120]\n"
          "\tffffffff81a0 __schedule+0x2d ([kernel.kallsyms])\n"
          "a-7 [002] 9.0: sched_wakeup: b:8 [120] CPU:002\n"
          "a-7 [002] 9.1: sched_switch: a:7 [120] D|K ==> kworker/2:1:44 [120]"),
      ElementsAre(TaskSwitch{1, 6, 0}, TaskSwitch{2, 7, 6}, TaskSwitch{2, 0, 0}));
}

TEST(SchedTrace, CountsGaps) {
  const std::string gaps =
      "# entries-in-buffer/entries-written: 6/6 #P:1\n# entries-in-buffer/entries-written: 6/60\n"
      "CPU:0 [LOST 12 EVENTS]\nfoo: CPU:1 [3 EVENTS DROPPED]\na 1 [000] 1.0: PERF_RECORD_LOST lost "
      "4\n";
  EXPECT_EQ(Must(Play(gaps + kLine)).gaps, 4);
}

TEST(SchedTrace, NamesTheLineThatItCannotRead) {
  const Cap cap;
  const std::string good = kLine;
  EXPECT_THAT(Play(good + "\nhello\x1b\n"), FailsWith("line 3: 'hello\\x1b' is no event"));
  EXPECT_THAT(Play(good + good.substr(0, good.size() - 7)),
              FailsAs(Code::kInvalidArgument, "line 2"));
  EXPECT_THAT(Play("a-1 [0] 1: sched_switch: a:1 [0] S ==> b:4294967296 [0]"), FailsWith("line 1"));
  EXPECT_THAT(Play(good + std::string(65'537, '#')), FailsWith("line 2: longer than 65536"));
  EXPECT_OK(Play(std::string(65'536, '#') + "\n" + good));
  EXPECT_THAT(Play(std::string(100'000, '\0')), FailsWith("line 1: this is not plain text"));
  EXPECT_THAT(Play("# tracer\r" + good), FailsAs(Code::kInvalidArgument, "line 1"));
  EXPECT_THAT(Play("# tracer\r" + std::string(70'000, '#')), FailsAs(Code::kInvalidArgument, "CR"));
  EXPECT_THAT(Play("# nothing\n"), FailsAs(Code::kInvalidArgument, "sched_switch"));
}

}  // namespace
}  // namespace kvmcore
