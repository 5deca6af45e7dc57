#include "machine/monitor/desktop.h"

#include <netinet/in.h>

#include <array>
#include <set>

#include "base/files.h"
#include "machine/protocol.h"
#include "wire/protocol.h"

namespace dsec::machine {
namespace {

using wire::Tag;
using Size = std::array<int64_t, 2>;

Result<Size> ScreenSize(Qemu& qemu) {
  constexpr size_t kSizeAt = 16;  // In a PNG's header.
  std::array<uint32_t, 2> size{};
  DSEC_LET(const std::string picture, TakeScreenshot(qemu));
  if (picture.size() < kSizeAt + sizeof size) return Fail(Code::kInternal, "QEMU made no picture");
  picture.copy(reinterpret_cast<char*>(size.data()), sizeof size, kSizeAt);
  return Size{ntohl(size[0]), ntohl(size[1])};
}

Result<std::string> Movement(const Message& event, Size screen) {
  constexpr int64_t kRange = 0x8000;  // Of a tablet.
  const Size point = {event.Int(Tag::kCols), event.Int(Tag::kRows)};
  std::string events;
  for (const size_t axis : {0, 1}) {
    if (point.at(axis) < 0 || point.at(axis) >= screen.at(axis)) {
      return Fail(Code::kInvalidArgument, "the point is outside the screen, which is " +
                                              std::to_string(screen[0]) + " by " +
                                              std::to_string(screen[1]));
    }
    const int64_t middle = ((2 * point.at(axis)) + 1) * kRange / (2 * screen.at(axis));
    events += std::string(axis == 0 ? R"({"type":"abs","data":{"axis":"x")"
                                    : R"(,{"type":"abs","data":{"axis":"y")") +
              R"(,"value":)" + std::to_string(middle) + "}}";
  }
  return events;
}

// Up to its "down".
std::string Switch(const Message& event) {
  if (event.Has(Tag::kButton)) {
    return R"({"type":"btn","data":{"button":)" + Quoted(event.View(Tag::kButton)) + R"(,"down":)";
  }
  return R"({"type":"key","data":{"key":{"type":"qcode","data":)" + Quoted(event.View(Tag::kKey)) +
         R"(},"down":)";
}

// A keyboard's buffer holds few events, and a system polls its mouse.
Result<> Emit(Qemu& qemu, const std::string& events) {
  constexpr useconds_t kPace = 10'000;
  const Result<> sent = qemu.Control()->Call("input-send-event", R"({"events":[)" + events + "]}");
  usleep(kPace);
  qemu.Console().Drain();  // What the system echoes would overflow its line.
  return sent;
}

Result<> PressEach(Qemu& qemu, const Message& request, std::set<std::string>& held) {
  std::optional<Size> screen;
  for (std::string& bytes : request.Texts(Tag::kBytes)) {
    DSEC_LET(const Message event, Message::Parse(std::move(bytes)));
    if (event.Has(Tag::kCols)) {
      if (!screen) {
        DSEC_LET(screen, ScreenSize(qemu));
      }
      DSEC_LET(const std::string events, Movement(event, screen.value_or(Size())));
      DSEC_TRY(Emit(qemu, events));
      continue;
    }
    const std::string which = Switch(event);
    DSEC_TRY(Emit(qemu, which + (event.Has(Tag::kDown) ? "true}}" : "false}}")));
    if (held.erase(which); event.Has(Tag::kDown)) held.insert(which);
  }
  return {};
}

}  // namespace

Result<std::string> TakeScreenshot(Qemu& qemu) {
  const int file = qemu.Screen();
  DSEC_TRY(Sys(lseek(file, 0, SEEK_SET), "rewind the picture"));
  DSEC_TRY(qemu.Control()->Call("screendump", R"({"format":"png","filename":"/dev/fd/)" +
                                                  std::to_string(place::kScreen) + R"("})"));
  constexpr off_t kLargest = 64 << 20;
  Result<std::string> picture =
      ReadAt(file, 0, std::clamp<off_t>(lseek(file, 0, SEEK_END), 0, kLargest));
  DSEC_TRY(Sys(ftruncate(file, 0), "drop the picture"));
  return picture;
}

Result<> Press(Qemu& qemu, const Message& request) {
  std::set<std::string> held;
  Result<> pressed = PressEach(qemu, request, held);
  if (pressed) return pressed;
  for (const std::string& which : held) std::ignore = Emit(qemu, which + "false}}");
  return pressed;
}

}  // namespace dsec::machine
