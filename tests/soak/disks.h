// Where the guest's two disks are. They begin as plain images, which each move copies. Once the
// guest has come from a store they are overlays on what that held, and it can be forked.
#pragma once

#include "soak/guest.h"
#include "support/root_disk.h"

namespace kvmcore::soak {

class Disks {
 public:
  bool are_plain() const { return !images_.empty(); }
  // Of the two, the guest goes on writing only this one.
  const std::string& data_image() const { return images_.at(1); }

  Words FlagsForBoot() const { return FlagsFor(images_); }
  Words FlagsForTarget() const {
    if (are_plain()) return FlagsFor(TargetsImages());
    return FlagsFor({",overlay", ",overlay"});
  }

  void NoteMoved() {
    if (!are_plain()) return;
    Remove(std::exchange(images_, TargetsImages()));
    ++moves_;
  }
  // A target that was killed, or had been handed the guest, leaves its images behind.
  void NoteFailedMove() const { Remove(TargetsImages()); }
  void NoteStored() { Remove(std::exchange(images_, {})); }

 private:
  static Words FlagsFor(const Words& disks) { return {"--disk", disks[0], "--disk", disks[1]}; }
  static void Remove(const Words& images) {
    for (const std::string& image : images) std::filesystem::remove(image);
  }

  Words TargetsImages() const {
    return {root_.files.path() / fmt::format("root-{}", moves_),
            root_.files.path() / fmt::format("data-{}", moves_)};
  }

  const RootDisk root_{kScript};
  Words images_ = {root_.path(), root_.files.Write("data", std::string(1_MiB, '\0'))};
  int moves_ = 0;
};

}  // namespace kvmcore::soak
