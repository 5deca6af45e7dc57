#include <fmt/core.h>

#include <array>

#include "api/native/fields.h"
#include "api/native/routes.h"

namespace dsec::native {
namespace {

Result<InputEvent> ConvertInputEvent(const boost::json::value& item, const std::string& name) {
  if (!item.is_object()) return WrongType(name, "an object", item);
  Fields fields(item.get_object(), name + '.');
  if (fields.IsPresent("key")) {
    KeyEvent key;
    DSEC_TRY(fields.Required("key", key.key).Required("down", key.down).Finish());
    return key;
  }
  if (fields.IsPresent("button")) {
    ButtonEvent button;
    DSEC_TRY(fields.Required("button", button.button).Required("down", button.down).Finish());
    return button;
  }
  if (!fields.IsPresent("x") && !fields.IsPresent("y")) {
    return Fail(Code::kInvalidArgument, name + R"( needs "key", "button", or "x" and "y")");
  }
  MoveEvent move;
  DSEC_TRY(fields.Required("x", move.x).Required("y", move.y).Finish());
  return move;
}

Result<> ConvertInputEvents(const boost::json::value& items, std::vector<InputEvent>& events) {
  if (!items.is_array()) return WrongType("events", "an array of objects", items);
  for (const boost::json::value& item : items.get_array()) {
    DSEC_LET(InputEvent event, ConvertInputEvent(item, fmt::format("events[{}]", events.size())));
    events.push_back(std::move(event));
  }
  return {};
}

Task<> Screenshot(Call& call, const Services& services) {
  DSEC_CO_LET(const bool keep_paused, call.Parameters().Flag("keep_paused"));
  if (keep_paused) {
    // For a live sandbox this does not yield, so no pause comes between it and the picture.
    DSEC_CO_LET(const SandboxInfo info, co_await services.sandboxes.Get(call.Box()));
    if (info.state == SandboxState::kPaused)
      co_return Fail(Code::kConflict, "the sandbox is paused, and a screenshot would resume it");
  }
  DSEC_CO_LET(std::string png, co_await services.sandboxes.Screenshot(call.Box()));
  TextSource picture(std::move(png));
  co_return co_await call.ReplyBytes(picture, "image/png");
}

Task<> SendEvents(Call& call, const Services& services) {
  DSEC_CO_LET(const boost::json::object object, co_await ReadObject(call.Body()));
  std::string op_id;
  std::vector<InputEvent> events;
  Fields fields(object);
  if (const boost::json::value* items = fields.Find("events")) {
    fields.Note(ConvertInputEvents(*items, events));
  } else {
    fields.NoteMissing("events");
  }
  DSEC_CO_TRY(fields.Optional("op_id", op_id).Finish());
  DSEC_CO_TRY(co_await services.sandboxes.SendEvents(call.Box(), op_id, std::move(events)));
  co_return co_await call.ReplyEmpty();
}

Task<> ReadConsole(Call& call, const Services& services) {
  DSEC_CO_LET(const int64_t offset, call.Parameters().Offset("offset"));
  DSEC_CO_LET(const auto output, co_await services.sandboxes.ReadConsole(call.Box(), offset));
  Json answer = JsonObject().Add("offset", output.offset).AddBytes("data", output.bytes).Finish();
  co_return co_await call.Reply(std::move(answer));
}

Task<> WriteConsole(Call& call, const Services& services) {
  DSEC_CO_LET(const boost::json::object object, co_await ReadObject(call.Body()));
  std::string op_id;
  std::string bytes;
  DSEC_CO_TRY(
      Fields(object).Optional("op_id", op_id).Bytes("data", "data_encoding", bytes).Finish());
  DSEC_CO_TRY(co_await services.sandboxes.WriteConsole(call.Box(), op_id, std::move(bytes)));
  co_return co_await call.ReplyEmpty();
}

constexpr auto kDesktopRoutes = std::to_array<Route>({
    {"GET", "/v1/sandboxes/{id}/screenshot", Screenshot, "keep_paused"},
    {"POST", "/v1/sandboxes/{id}/press", SendEvents},
    {"GET", "/v1/sandboxes/{id}/console", ReadConsole, "offset"},
    {"POST", "/v1/sandboxes/{id}/console", WriteConsole},
});

}  // namespace

std::span<const Route> DesktopRoutes() { return kDesktopRoutes; }

}  // namespace dsec::native
