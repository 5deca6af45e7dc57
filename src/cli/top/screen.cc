#include "cli/top/screen.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <csignal>
#include <cwchar>
#include <tuple>

#include "cli/display/messages.h"

namespace dsec::cli::top {
namespace {

// The alternate screen, no cursor, and no wrapping, in case the terminal counts widths otherwise.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[m\x1b[?7h\x1b[?25h\x1b[?1049l";
constexpr auto kStyles = std::to_array<std::string_view>({"", "\x1b[7m", "\x1b[1;31m"});

// SIGINT and its like are left to CatchInterrupts, and end the program in order.
constexpr std::array kSuddenSignals = {SIGTSTP, SIGABRT, SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,
                                       SIGTRAP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGSYS};

termios first_mode;
bool has_keys = false;

// Both are safe in a signal's handler.
void Enter() {
  termios mode = first_mode;
  mode.c_lflag &= ~(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VTIME] = 0;
  if (has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  std::ignore = write(STDOUT_FILENO, kEnter.data(), kEnter.size());
}

void Leave() {
  std::ignore = write(STDOUT_FILENO, kLeave.data(), kLeave.size());
  if (has_keys) tcsetattr(STDIN_FILENO, TCSANOW, &first_mode);
}

void Redirect(int signal, void (*from)(int), void (*to)(int)) {
  struct sigaction action{};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler != from) return;
  action.sa_handler = to;
  action.sa_flags = SA_NODEFER;
  sigaction(signal, &action, nullptr);
}

void StepAside(int signal) {
  const int saved = errno;
  Leave();
  Redirect(signal, StepAside, SIG_DFL);
  raise(signal);  // Only a stop comes back.
  Redirect(signal, SIG_DFL, StepAside);
  Enter();
  raise(SIGWINCH);
  errno = saved;
}

winsize OutputSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
    return size;
  return {.ws_row = 24, .ws_col = 80};
}

// Cut or padded to that many columns.
std::string Fit(std::string_view text, int columns) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t usual = uselocale(kUtf8);
  size_t end = 0;
  while (end < text.size()) {
    std::mbstate_t state{};
    wchar_t character = '?';
    const size_t size = std::mbrtowc(&character, &text[end], text.size() - end, &state);
    const int width = wcwidth(character) < 0 ? 1 : wcwidth(character);
    if (width > columns) break;
    columns -= width;
    end += size >= 1 && size <= 4 ? size : 1;
  }
  uselocale(usual);
  return std::string(text.substr(0, end)).append(columns, ' ');
}

}  // namespace

Screen::Screen() {
  has_keys = tcgetattr(STDIN_FILENO, &first_mode) == 0;
  for (const int signal : kSuddenSignals) Redirect(signal, SIG_DFL, StepAside);
  Enter();
}

Screen::~Screen() {
  for (const int signal : kSuddenSignals) Redirect(signal, StepAside, SIG_DFL);
  Leave();
}

size_t Screen::Height() const { return OutputSize().ws_row; }

// Every cell is overwritten and none is erased first, so nothing flickers.
Result<> Screen::Draw(const std::vector<Row>& rows) const {
  const winsize size = OutputSize();
  std::string frame;
  for (size_t i = 0; i < size.ws_row; ++i) {
    const Row& row = i < rows.size() ? rows[i] : Row();
    frame += fmt::format("\x1b[{};1H{}{}\x1b[m", i + 1, kStyles.at(static_cast<size_t>(row.style)),
                         Fit(row.text, size.ws_col));
  }
  return Print(frame);
}

}  // namespace dsec::cli::top
