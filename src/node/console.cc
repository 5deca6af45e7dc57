#include "node/console.h"

#include <fmt/format.h>

#include "node/checks.h"
#include "node/link.h"
#include "node/recording.h"

namespace dsec::node {
namespace {

constexpr size_t kMostEvents = 4096;
constexpr size_t kMostTyped = 64 << 10;

Result<> RequireFullVm(const Sandbox& box) {
  if (box.record.info.backend == "vm") return {};
  return Fail(Code::kUnsupported, R"(only the backend "vm" has a screen, a keyboard and a mouse)");
}

Result<> RequireConsole(const Sandbox& box) {
  return IsMachine(box) ? Ok() : Fail(Code::kUnsupported, "a container has no serial console");
}

Message Encode(const InputEvent& event) {
  if (const auto* key = std::get_if<KeyEvent>(&event)) {
    return Message(Kind::kPress).Add(Tag::kKey, key->key).AddFlag(Tag::kDown, key->down);
  }
  if (const auto* button = std::get_if<ButtonEvent>(&event)) {
    return Message(Kind::kPress)
        .Add(Tag::kButton, button->button)
        .AddFlag(Tag::kDown, button->down);
  }
  const auto [x, y] = std::get<MoveEvent>(event);
  return Message(Kind::kPress).AddInt(Tag::kCols, x).AddInt(Tag::kRows, y);
}

// What is typed may be a password, so only its size is listed.
Task<> AskOnce(Sandbox& box, const Message& request, std::string op, std::string op_id,
               size_t size) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  DSEC_CO_TRY(co_await box.journal.Load());
  const Journal::Claim claim{op_id, Sha256Hex(request.Bytes())};
  const Turns::Turn turn = co_await box.host.turns.Take(box.record.handle + op_id);
  DSEC_CO_LET(const bool done, co_await WasDone(box, claim, claim.digest));
  if (done) co_return Ok();
  const Operation operation{std::move(op), op_id, JsonObject().Add("size", size).Finish()};
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(box, operation, true, claim));
  const Result<Message> answer = co_await Link::Ask(box, request);
  co_await recording.End(answer, Done());
  co_return answer ? Ok() : Fail(answer.error());
}

}  // namespace

Task<std::string> Screenshot(Use box) {
  constexpr size_t kLargest = 64 << 20;
  DSEC_CO_TRY(RequireFullVm(*box));
  const Message request(Kind::kScreenshot);
  DSEC_CO_LET(const auto link, co_await Link::Open(*box, request));
  for (std::string picture; picture.size() < kLargest;) {
    DSEC_CO_LET(const Message piece, co_await link->Receive());
    if (!piece.Is(Kind::kData)) co_return picture;
    picture += piece.View(Tag::kBytes);
  }
  co_return Fail(Code::kSandboxBroken, "the screen's picture is larger than 64 MiB");
}

Task<> SendEvents(Use box, std::string op_id, std::vector<InputEvent> events) {
  DSEC_CO_TRY(RequireFullVm(*box));
  if (events.size() > kMostEvents) {
    co_return Fail(Code::kLimitExceeded,
                   fmt::format("a request has at most {} events", kMostEvents));
  }
  Message request(Kind::kPress);
  for (const InputEvent& event : events) request.Add(Tag::kBytes, Encode(event).Bytes());
  co_return co_await AskOnce(*box, request, "press", std::move(op_id), events.size());
}

Task<ConsoleOutput> ReadConsole(Use box, int64_t offset) {
  DSEC_CO_TRY(RequireConsole(*box));
  if (offset < 0) co_return Fail(Code::kInvalidArgument, "an offset must not be negative");
  Message request(Kind::kReadConsole);
  request.AddInt(Tag::kOffset, offset);
  DSEC_CO_LET(const Message answer, co_await Link::Ask(*box, request));
  co_return ConsoleOutput{answer.Int(Tag::kOffset), answer.Text(Tag::kBytes)};
}

Task<> WriteConsole(Use box, std::string op_id, std::string bytes) {
  DSEC_CO_TRY(RequireConsole(*box));
  if (bytes.size() > kMostTyped) {
    co_return Fail(Code::kLimitExceeded, fmt::format("a request has at most {} bytes", kMostTyped));
  }
  Message request(Kind::kWriteConsole);
  request.Add(Tag::kBytes, bytes);
  co_return co_await AskOnce(*box, request, "console_write", std::move(op_id), bytes.size());
}

}  // namespace dsec::node
