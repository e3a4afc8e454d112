#include "control/fork_route.h"

#include "control/describe.h"
#include "machine/handover.h"

namespace kvmcore::control {

absl::StatusOr<Answer> HandOverFork(Instance& instance, Fields& body) {
  RETURN_IF_ERROR(body.Finish());
  const SaveWatch::Scope scope(instance.save_watch());
  ASSIGN_OR_RETURN(
      const Snapshot captured,
      instance.machine()->Capture({.progress = scope.progress(), .cancel = scope.cancel()}));
  ASSIGN_OR_RETURN(Handover handover, Handover::Of(captured));

  Answer answer = {.body = DescribeHandover(handover)};
  answer.descriptors.push_back(std::move(handover.state));
  for (Handover::Image& image : handover.images) {
    for (Handover::File& file : image) answer.descriptors.push_back(std::move(file.fd));
  }
  return answer;
}

absl::StatusOr<Snapshot> TakeOverFork(Answer answer) {
  ASSIGN_OR_RETURN(Fields body, Fields::Parse(answer.body));
  std::vector<Fields> entries = body.Objects("files");
  if (answer.descriptors.size() != 1 + entries.size()) {
    return ResourceExhausted("not all of a fork's files came; raise ulimit -n");
  }

  Handover handover = {.state = std::move(answer.descriptors[0]), .images = {}};
  for (size_t i = 0; i < entries.size(); ++i) {
    const size_t image = entries[i].Number("image", 0, handover.images.size()).value_or(0);
    if (image == handover.images.size()) handover.images.emplace_back();
    handover.images[image].push_back(
        {.fd = std::move(answer.descriptors[1 + i]), .path = entries[i].Text("path").value_or("")});
    RETURN_IF_ERROR(entries[i].Finish());
  }
  return std::move(handover).Open();
}

}  // namespace kvmcore::control
