#include "api/native/streamed.h"

namespace dsec::native {
namespace {

// So that nothing on the way takes a quiet stream for dead.
constexpr double kHeartbeatInterval = 5;

struct Operation {
  Feed feed;
  std::optional<Result<Json>> outcome;
};

Task<> RunOperation(const LongWork& work, std::shared_ptr<Operation> operation) {
  try {
    operation->outcome = co_await work(operation->feed);
  } catch (const std::exception& exception) {
    operation->outcome = Fail(Code::kInternal, exception.what());
  }
  operation->feed.Changed().NotifyAll();
  co_return Ok();
}

// Those that are ready go out in one write.
std::optional<Json> TakeLines(Feed& feed) {
  constexpr size_t kEnough = 64 << 10;
  std::optional<Json> lines = feed.TakeLine();
  while (lines && lines->text.size() < kEnough) {
    const std::optional<Json> next = feed.TakeLine();
    if (!next) break;
    lines->text.append("\n").append(next->text);
  }
  return lines;
}

}  // namespace

Task<> ServeLines(Call& call, LongWork work) {
  const auto operation = std::make_shared<Operation>();
  call.GetLoop().Start("long operation", RunOperation(work, operation));
  bool begun = false;
  while (true) {
    std::optional<Json> line = TakeLines(operation->feed);
    if (!line) {
      if (operation->outcome) break;
      const bool changed = co_await operation->feed.Changed().Wait(kHeartbeatInterval);
      // A client that is still uploading takes any answer for a refusal.
      if (changed || !(begun || call.HasReadBody())) continue;
      line = JsonObject().Add("type", "heartbeat").Finish();
    }
    begun = true;
    // The work refers to `call`, so it is waited for even if the client has gone.
    std::ignore = co_await call.SendLine(std::move(*line));
  }
  Result<Json>& last = *operation->outcome;
  if (last) co_return co_await call.SendLine(std::move(*last));
  if (begun) co_return co_await call.SendErrorLine(last.error());
  co_return Fail(last.error());
}

}  // namespace dsec::native
