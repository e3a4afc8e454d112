// Small guests that `vmm` saves, pushes and restores.
#pragma once

#include "support/cache.h"
#include "support/scribe.h"

namespace kvmcore {

struct StoredGuests : testing::Test {
  using Words = std::vector<std::string>;

  std::string Path(const std::string& name) const { return shelf.directory.path() / name; }

  // Each host has a home, and so a cache on disk, of its own.
  virtual Words VmmOn(const std::string& host, Words words) const {
    words.insert(words.begin(), {"env", "-u", "XDG_CACHE_HOME", "HOME=" + Path(host), VmmPath()});
    return words;
  }
  virtual std::string Url(const std::string& name) const {
    return "file://" + Path("store/" + name);
  }

  Outcome Vmm(const Words& words) const { return Execute(VmmOn("first", words)); }
  Words Restoring(const std::string& name, const Words& flags = {}) const {
    Words words = {"restore", Url(name), "--cache-dir", cache.directory.path()};
    words.insert(words.end(), flags.begin(), flags.end());
    return VmmOn("second", words);
  }
  void Push(const std::string& name) const {
    const Outcome pushed = Vmm({"snapshot", "push", Path(name), Url(name)});
    ASSERT_EQ(pushed.status, 0) << pushed.err;
    remove_all(shelf.directory.path() / name);
  }

  // The `checker` guest with 64 MiB of data, as a diff.
  void PushChecker(const std::string& name) const {
    const Pipe input;
    ServedVmm vmm({VmmPath(), "run", "--kernel", GuestPath("checker"), "--memory", "68M",
                   "--cache-size", "0"},
                  input.reader.get());
    input.Write("f");
    vmm.process.AwaitOutput("F");
    ASSERT_EQ(vmm.Ctl({"snapshot", Path("parent")}).status, 0);
    input.Write("d");
    vmm.process.AwaitOutput("D");
    ASSERT_EQ(vmm.Ctl({"snapshot", Path(name), "--diff"}).status, 0);
    Push(name);
    remove_all(shelf.directory.path() / "parent");
  }

  static Outcome Check(const Words& command, bool is_in_order = false) {
    const Pipe input;
    input.Write(std::string{'c', is_in_order ? '\0' : '7'});
    return Process(command, input.reader.get()).Wait();
  }

  // The `scribe` guest with all of its disk, whose contents it returns.
  std::string PushScribe(const std::string& name) const {
    const std::string contents = Scribble(8_MiB / 512, 7);
    Words command = Scribe::Booting(shelf.directory.Write("image", contents) + ",overlay");
    command.insert(command.end(), {"--cache-size", "0"});
    Scribe scribe(command, contents);
    scribe.Write(100, 50, 1);
    EXPECT_EQ(scribe.vmm.Ctl({"snapshot", Path(name), "--with-disks"}).status, 0);
    Push(name);
    std::filesystem::remove(Path("image"));
    return scribe.expected;
  }

  const SnapshotShelf shelf;
  const ScratchCache cache;
};

}  // namespace kvmcore
