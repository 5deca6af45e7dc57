#include "node/file_events.h"

namespace dsec::node {
namespace {

FileEvent::Kind KindOf(wire::Change change) {
  switch (change) {
    case wire::Change::kCreate:
      return FileEvent::Kind::kCreate;
    case wire::Change::kWrite:
      return FileEvent::Kind::kWrite;
    case wire::Change::kRemove:
      return FileEvent::Kind::kRemove;
    case wire::Change::kRename:
      return FileEvent::Kind::kRename;
    default:
      return FileEvent::Kind::kChmod;
  }
}

// What is not taken waits in the socket and then in the sandbox's kernel, which reports overflow.
class FileEvents : public FileEventSource {
 public:
  FileEvents(std::shared_ptr<Sandbox> box, std::unique_ptr<Link> link)
      : box_(std::move(box)), link_(std::move(link)) {}

  Task<std::vector<FileEvent>> Next(double seconds) override {
    constexpr size_t kEnough = 1 << 20;
    std::vector<FileEvent> events;
    for (size_t size = 0; !failure_ && size < kEnough;) {
      const Result<size_t> taken = co_await Take(events.empty() ? seconds : 0, events);
      if (!taken) failure_ = taken.error();
      if (!taken || *taken == 0) break;
      size += *taken;
    }
    if (!failure_) co_return events;
    link_.reset();
    if (events.empty()) co_return Fail(*failure_);
    co_return events;
  }

 private:
  // Appends one message's events, and returns its size; 0 if none came.
  Task<size_t> Take(double seconds, std::vector<FileEvent>& events) {
    const Result<std::optional<Message>> heard = co_await link_->Poll(seconds);
    if (!heard) co_return Alive(*box_) ? Fail(heard.error()) : Ended(box_->record.info);
    const std::optional<Message>& message = *heard;
    if (!message) co_return 0;
    if (message->Is(Kind::kError)) co_return Blame(box_->host, wire::DecodeError(*message));
    auto changes = wire::DecodeChanges(*message);
    if (!changes) co_return Unexpected();
    for (auto& [change, name] : *changes) events.push_back({KindOf(change), std::move(name)});
    co_return message->Bytes().size();
  }

  std::shared_ptr<Sandbox> box_;
  std::unique_ptr<Link> link_;
  std::optional<Error> failure_;  // Reported after the events that came before it.
};

}  // namespace

std::unique_ptr<FileEventSource> FileEventsFrom(std::shared_ptr<Sandbox> box,
                                                std::unique_ptr<Link> link) {
  return std::make_unique<FileEvents>(std::move(box), std::move(link));
}

}  // namespace dsec::node
