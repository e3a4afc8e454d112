// Block requests for the mock driver, one at a time.
#pragma once

#include <linux/virtio_blk.h>

#include "devices/block/block.h"
#include "support/must.h"
#include "support/virtio_driver.h"

namespace kvmcore {

struct BlockDriver : VirtioDriver {
  explicit BlockDriver(const DiskConfig& disk, const DriverOptions& options = {},
                       bool io_uring = true)
      : BlockDriver(Must(OpenBlockDevice({disk.path, disk.read_only, "serial"}, io_uring)),
                    options) {}
  explicit BlockDriver(const std::shared_ptr<BlockDevice>& disk, const DriverOptions& options)
      : VirtioDriver(disk, options), device(*disk) {}

  // Returns the status byte.
  int Request(uint32_t type, uint64_t sector, std::vector<DriverBuffer> data = {}) {
    const DriverBuffer answer = Room(1);
    data.insert(data.begin(), Offer(StringOf(virtio_blk_outhdr{type, 0, sector})));
    data.push_back(answer);
    Call(0, data);
    return Contents(answer.range)[0];
  }
  int Write(uint64_t sector, std::string_view bytes) {
    return Request(VIRTIO_BLK_T_OUT, sector,
                   {Offer(bytes.substr(0, 100)), Offer(bytes.substr(100))});
  }
  std::string Read(uint64_t sector, uint64_t size) {
    const DriverBuffer room = {Offer(std::string(size, '?')).range, true};
    return Request(VIRTIO_BLK_T_IN, sector, {room}) == 0 ? Contents(room.range) : "error";
  }

  BlockDevice& device;
};

}  // namespace kvmcore
