import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { visibleBidi } from "../../text/visible";

// Titles, links and the clipboard.
const IGNORED_COMMANDS = [0, 1, 2, 8, 52];
const MOST_BACKLOG_BYTES = 128 * 1024;

export const isLeaveKey = (event: KeyboardEvent) => event.ctrlKey && event.key === "]";

/** xterm.js, filling `holder`, with no effect outside it. */
export function openEmulator(holder: HTMLElement, onLeave: () => void) {
  const terminal = new Terminal({
    fontFamily: getComputedStyle(holder).fontFamily,
    fontSize: 13,
    scrollback: 5000,
    logLevel: "off",
    theme: { background: "#0d1117", foreground: "#dbe2ea" },
  });
  for (const command of IGNORED_COMMANDS) terminal.parser.registerOscHandler(command, () => true);
  terminal.attachCustomKeyEventHandler((event) => {
    if (isLeaveKey(event)) onLeave();
    return !isLeaveKey(event);
  });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  terminal.open(holder);
  const fit = () => holder.clientWidth > 0 && fitter.fit();
  fit();
  const sizes = new ResizeObserver(fit);
  sizes.observe(holder);
  terminal.focus();

  const decoder = new TextDecoder();
  let backlog = 0;
  return {
    terminal,
    /** Waits only when xterm.js has fallen behind: it takes a timer's turn for each wait. */
    show: (bytes: Uint8Array) =>
      new Promise<void>((resolve) => {
        backlog += bytes.length;
        terminal.write(visibleBidi(decoder.decode(bytes, { stream: true })), () => {
          backlog -= bytes.length;
          resolve();
        });
        if (backlog < MOST_BACKLOG_BYTES) resolve();
      }),
    close() {
      sizes.disconnect();
      terminal.dispose();
    },
  };
}
