// Reads sched_switch events. All three tools print a line as
//
//   <task> [<cpu>] <flags, in ftrace> <time>: <event>: <fields>
//
// and the fields in the kernel's form or in that of libtraceevent's plug-in:
//
//   prev_comm=a prev_pid=1 prev_prio=120 prev_state=S ==> next_comm=b next_pid=2 next_prio=120
//   a:1 [120] S ==> b:2 [120]
//
// A task's name can hold any character, so fields are found from their fixed neighbours.
#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <vector>

#include "base/status.h"
#include "kvmcore/mmu/task_switches.h"

namespace kvmcore {
namespace {

using std::string_view;

constexpr size_t kMaxLine = 65536;
constexpr size_t kNowhere = string_view::npos;
constexpr string_view kBlank = " \t\r";

std::optional<uint32_t> Number(string_view text) {
  uint32_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

string_view TakeWord(string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  const string_view word = text.substr(0, text.find_first_of(kBlank));
  text.remove_prefix(word.size());
  return word;
}

// Cuts `text` at the last `mark`, and returns what followed it.
std::optional<string_view> TakeTail(string_view& text, string_view mark) {
  const size_t at = text.rfind(mark);
  if (at == kNowhere) return std::nullopt;
  const string_view tail = text.substr(at + mark.size());
  text = text.substr(0, at);
  return tail;
}

bool IsTime(string_view word) {
  return word.size() > 1 && word.find_first_not_of("0123456789.") == word.size() - 1 &&
         word.ends_with(':');
}

struct Event {
  uint32_t cpu;
  string_view name;
  string_view fields;
};

std::optional<Event> ParseEvent(string_view line) {
  for (string_view word; !(word = TakeWord(line)).empty();) {
    if (!word.starts_with('[') || !word.ends_with(']')) continue;
    const std::optional<uint32_t> cpu = Number(word.substr(1, word.size() - 2));
    string_view rest = line;
    // NOLINTNEXTLINE(misc-redundant-expression): the first word may be the flags.
    if (cpu && (IsTime(TakeWord(rest)) || IsTime(TakeWord(rest)))) {
      string_view name = TakeWord(rest);
      if (Number(name)) name = TakeWord(rest);  // That was perf's period.
      return Event{*cpu, name, rest.substr(std::min(rest.find_first_not_of(kBlank), rest.size()))};
    }
  }
  return std::nullopt;
}

// The commonest kernel threads. A trace does not mark them.
bool IsKernelThread(string_view name) {
  constexpr std::array<string_view, 11> kPrefixes = {
      "kworker/", "ksoftirqd/", "migration/", "rcu_",       "irq/",    "jbd2/",
      "kswapd",   "kcompactd",  "khugepaged", "khungtaskd", "kthreadd"};
  return std::ranges::any_of(kPrefixes, [&](string_view kind) { return name.starts_with(kind); });
}

std::optional<TaskSwitch> ParseSwitch(const Event& event) {
  struct Form {
    string_view next_priority, next_pid, next_name, state, priority, pid;
  };
  constexpr Form kKernel = {
      " next_prio=", " next_pid=", " ==> next_comm=", " prev_state=", " prev_prio=", " prev_pid="};
  constexpr Form kPlugin = {" [", ":", " ==> ", "] ", " [", ":"};
  const Form& form = event.fields.starts_with("prev_comm=") ? kKernel : kPlugin;

  string_view rest = event.fields;
  if (!TakeTail(rest, form.next_priority)) return std::nullopt;
  const auto next = Number(TakeTail(rest, form.next_pid).value_or(""));
  const auto name = TakeTail(rest, form.next_name);
  const auto state = TakeTail(rest, form.state);
  if (!TakeTail(rest, form.priority)) return std::nullopt;
  const auto previous = Number(TakeTail(rest, form.pid).value_or(""));
  if (!next || !name || !state || !previous) return std::nullopt;
  const bool ended = state->find_first_of("XZx") != kNowhere;
  return TaskSwitch{event.cpu, IsKernelThread(*name) ? 0 : *next, ended ? *previous : 0};
}

// Headers, and the frames of stack traces.
bool IsRemark(string_view line) {
  const bool indented = line.starts_with('\t');
  string_view rest = line;
  const string_view word = TakeWord(rest);
  return word.empty() || word.starts_with('#') || word.starts_with("cpus=") || word == "version" ||
         word == "=>" || (word == "CPU" && rest.find(" is empty") != kNowhere) ||
         (indented && word.find_first_not_of("0123456789abcdef") == kNowhere);
}

// What ftrace and trace-cmd print where events were lost, or ftrace's header after an overrun.
bool IsGap(string_view line) {
  if (line.find("CPU:") != kNowhere && line.find("EVENTS") != kNowhere) return true;
  string_view rest = TakeTail(line, "# entries-in-buffer/entries-written:").value_or("");
  string_view kept = TakeWord(rest);
  const string_view written = TakeTail(kept, "/").value_or(kept);
  return kept != written;
}

// `line` may be only the start of one that is too long, and the likelier causes of that come first.
absl::Status CheckText(string_view line, bool too_long) {
  if (line.find('\0') != kNowhere) {
    return InvalidArgument(
        "this is not plain text; give what `trace-cmd report` or `perf script` prints, "
        "uncompressed and not as UTF-16");
  }
  if (line.find_first_not_of(kBlank, line.find('\r')) != kNowhere) {
    return InvalidArgument("lines must end with LF or CR LF, and not with CR alone");
  }
  if (too_long) return InvalidArgument("longer than {} bytes", kMaxLine);
  return absl::OkStatus();
}

absl::Status PlayLine(string_view line, TraceSummary& summary, SwitchSink sink) {
  const std::optional<Event> event = ParseEvent(line);
  if (event ? event->name == "PERF_RECORD_LOST" : IsGap(line)) {
    ++summary.gaps;
    return absl::OkStatus();
  }
  if (!event) {
    if (IsRemark(line)) return absl::OkStatus();
    return InvalidArgument("{} is no event with a [cpu] and a time, as the tools print by default",
                           Quote(line.substr(0, 80)));
  }
  if (event->name != "sched_switch:" && event->name != "sched:sched_switch:") {
    return absl::OkStatus();
  }
  const std::optional<TaskSwitch> parsed = ParseSwitch(*event);
  if (!parsed) {
    return InvalidArgument("cannot read the sched_switch {}", Quote(event->fields.substr(0, 200)));
  }
  ++summary.switches;
  return sink(*parsed);
}

}  // namespace

absl::StatusOr<TraceSummary> PlayTrace(std::istream& trace, SwitchSink sink) {
  constexpr string_view kByteOrderMark = "\xef\xbb\xbf";
  TraceSummary summary;
  std::vector<char> buffer(kMaxLine + 1);
  for (uint64_t number = 1; !trace.eof(); ++number) {
    trace.getline(buffer.data(), std::ssize(buffer));
    if (trace.bad() || (trace.gcount() == 0 && !trace.eof())) {
      return DataLoss("line {}: the trace cannot be read", number);
    }
    string_view line(buffer.data(), trace.gcount() - (trace.good() ? 1 : 0));
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    absl::Status status = CheckText(line, /*too_long=*/trace.fail() && !trace.eof());
    if (status.ok()) status = PlayLine(line, summary, sink);
    if (!status.ok()) return WithContext(fmt::format("line {}", number), status);
  }
  if (summary.switches == 0) {
    return InvalidArgument("no sched_switch event; record with `trace-cmd record -e sched_switch`");
  }
  return summary;
}

}  // namespace kvmcore
