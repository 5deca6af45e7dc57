#pragma once

#include <cstdint>
#include <string>
#include <variant>

// A full VM's screen, keyboard, mouse and serial console, which need no guest program.
namespace dsec {

struct KeyEvent {
  std::string key;  // As QEMU names it: "a", "ret", "ctrl", "f1".
  bool down = true;
};

struct ButtonEvent {
  std::string button;  // "left", "middle", "right", "wheel-up" or "wheel-down".
  bool down = true;
};

// In pixels of the screen as it is now, from its top left corner.
struct MoveEvent {
  int x = 0;
  int y = 0;
};

using InputEvent = std::variant<KeyEvent, ButtonEvent, MoveEvent>;

struct ConsoleOutput {
  int64_t offset = 0;  // Beyond what was asked for if the bytes between are no longer kept.
  std::string bytes;
};

}  // namespace dsec
