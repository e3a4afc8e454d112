#include "store/courier_service.h"

#include "progress_line.h"
#include "store/bytes.h"
#include "store/courier_line.h"
#include "store/local_copy.h"

namespace vmm {
namespace {

using kvmcore::store::LocalCopy;
using kvmcore::store::StandIns;

class CourierService {
 public:
  CourierService(kvmcore::Fd line, CourierOrder order)
      : line_(std::move(line)), order_(std::move(order)) {
    order_.options.cancel = leaving_.get_token();
    order_.options.on_warning = [this](const absl::Status& why) {
      line_.Send(Letter::Of({.kind = Letter::Kind::kWarning}, why));
    };
  }

  // The opening has a thread of its own, since it may wait for the store while we are dismissed.
  void Serve() {
    const std::jthread opener([this] {
      const absl::Status opened = Open();
      if (!opened.ok()) line_.Send(Letter::Of({.kind = Letter::Kind::kState}, opened));
    });
    while (const std::optional<Letter> letter = line_.Receive(/*takes_files=*/false)) {
      const Letter::Head head = letter->head;
      if (head.kind == Letter::Kind::kGoodbye || !is_open_) break;
      if (head.kind == Letter::Kind::kAdvise) copy_->Advise(head.layer, head.first, head.last);
      if (head.kind != Letter::Kind::kRead) continue;
      if (!readers_.Run({.work = [this, head] { Answer(head); }}).ok()) Answer(head);
    }
    leaving_.request_stop();
  }

 private:
  static constexpr size_t kMaxReads = 128;

  absl::Status Open() {
    ASSIGN_OR_RETURN(auto objects, kvmcore::OpenObjectStore(order_.url.store));
    ASSIGN_OR_RETURN(copy_, LocalCopy::Open(std::move(objects), order_.options, order_.url.name,
                                            LocalCopy::Purpose::kRestore));
    if (order_.eager) {
      ProgressLine progress("fetching disks");
      RETURN_IF_ERROR(copy_->FetchImages(/*first=*/1, std::ref(progress)));
    }
    ASSIGN_OR_RETURN(StandIns stand_ins, copy_->OpenStandIns());
    is_open_ = true;

    for (StandIns::Files& layer : stand_ins.layers) {
      Letter letter = {.head = {.kind = Letter::Kind::kLayer, .layer = layer.image},
                       .body = layer.path};
      letter.files.push_back(std::move(layer.index));
      letter.files.push_back(std::move(layer.chunks));
      line_.Send(letter);
    }
    Letter last = {.head = {.kind = Letter::Kind::kState}};
    last.files.push_back(std::move(stand_ins.state));
    line_.Send(last);
    return absl::OkStatus();
  }

  void Answer(const Letter::Head& read) const {
    const Letter::Head head = {.kind = Letter::Kind::kAnswer, .tag = read.tag};
    std::string stored(std::min<uint64_t>(read.last, kvmcore::snapshot::kChunkSize), '\0');
    const absl::Status result = copy_->Read(read.layer, read.first, kvmcore::store::RoomIn(stored));
    line_.Send(result.ok() ? Letter{.head = head, .body = stored} : Letter::Of(head, result));
  }

  CourierLine line_;
  CourierOrder order_;
  std::stop_source leaving_;
  std::shared_ptr<LocalCopy> copy_;
  std::atomic<bool> is_open_ = false;
  kvmcore::WorkerPool readers_{kMaxReads};
};

}  // namespace

void ServeAsCourier(kvmcore::Fd line, CourierOrder order) {
  CourierService(std::move(line), std::move(order)).Serve();
}

}  // namespace vmm
