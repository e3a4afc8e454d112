// The guest's agent as a process of the host, against what a program would do with no agent.
#include "harness/suite.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "harness/stopwatch.h"
#include "support/host_agent.h"
#include "support/pipe.h"

namespace kvmcore::bench {
namespace {

// Each of these two runs a program to its end, and returns the size of its output.
uint64_t RunPlainly(std::vector<std::string> words, const Fd& input) {
  PipeEnds output;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input) posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDOUT_FILENO);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::array<char*, 1> no_variables = {nullptr};
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), no_variables.data());
  posix_spawn_file_actions_destroy(&actions);
  Must(absl::ErrnoToStatus(error, "posix_spawn"));
  output.writer = Fd();

  static std::array<char, wire::kDataSize> buffer;
  uint64_t bytes = 0;
  while (const ssize_t count =
             MustSucceed(read(output.reader.get(), buffer.data(), buffer.size()), "read")) {
    bytes += count;
  }
  waitpid(pid, nullptr, 0);
  return bytes;
}

uint64_t RunThroughTheAgent(std::vector<std::string> words, const Fd& input) {
  static const HostAgent agent;
  uint64_t bytes = 0;
  const auto count = [&](std::string_view more) {
    bytes += more.size();
    return true;
  };
  const auto running = Must(agent.client().Start({.arguments = std::move(words)}));
  Must(running->Wait({.input = input.get(), .on_output = count}));
  return bytes;
}

using Runner = uint64_t (*)(std::vector<std::string>, const Fd&);

// A thread writes `size` bytes to a pipe, cat passes them on, and we read them.
void MeasureCopy(Runner run, uint64_t size, benchmark::State& state) {
  const std::string block(wire::kDataSize, 'a');
  for ([[maybe_unused]] auto _ : state) {
    PipeEnds input;
    const Stopwatch stopwatch;
    const std::jthread writer([&, end = std::move(input.writer)]() mutable {
      for (uint64_t done = 0; done < size; done += block.size()) {
        MustSucceed(write(end.get(), block.data(), block.size()), "write");
      }
      end = Fd();
    });
    if (run({"/bin/cat"}, input.reader) != size) throw std::runtime_error("some bytes were lost");
    state.counters["rate"] = static_cast<double>(size) / stopwatch.Seconds() / 1e6;
  }
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  const uint64_t size = quick ? 64_MiB : 1_GiB;
  for (const auto& [side, run] :
       std::map<std::string, Runner>{{"plain", RunPlainly}, {"agent", RunThroughTheAgent}}) {
    Register("exec/" + side, [run](benchmark::State& state) {
      for ([[maybe_unused]] auto _ : state) run({"/bin/true"}, Fd());
    })->Iterations(quick ? 100 : 1000);
    Register("copy/" + side, std::bind_front(MeasureCopy, run, size))->Iterations(1);
  }
}

std::vector<Table> Tabulate(const Results& results) {
  return {{.title = "The agent, on the host",
           .meaning = "exec runs /bin/true, against posix_spawn. copy streams through cat, against "
                      "plain pipes.",
           .rows = {{.name = "agent/exec",
                     .ours = results.Get("exec/agent") * 1e6,
                     .baseline = results.Get("exec/plain") * 1e6,
                     .unit = "us",
                     .target = 0.5},
                    {.name = "agent/copy",
                     .ours = results.Get("copy/agent", "rate"),
                     .baseline = results.Get("copy/plain", "rate"),
                     .unit = "MB/s",
                     .better = Better::kHigher,
                     .target = 0.5}}}};
}

}  // namespace kvmcore::bench
