import type { InputEvent } from "../../api/types";

// From a browser's name for a key's place, to QEMU's.
const NAMES: Record<string, string> = {
  ArrowDown: "down",
  ArrowLeft: "left",
  ArrowRight: "right",
  ArrowUp: "up",
  Backquote: "grave_accent",
  Backslash: "backslash",
  Backspace: "backspace",
  BracketLeft: "bracket_left",
  BracketRight: "bracket_right",
  CapsLock: "caps_lock",
  Comma: "comma",
  Delete: "delete",
  End: "end",
  Enter: "ret",
  Equal: "equal",
  Escape: "esc",
  Home: "home",
  Insert: "insert",
  IntlBackslash: "less",
  Minus: "minus",
  NumpadEnter: "ret",
  PageDown: "pgdn",
  PageUp: "pgup",
  Period: "dot",
  Quote: "apostrophe",
  Semicolon: "semicolon",
  Slash: "slash",
  Space: "spc",
  Tab: "tab",
};

/** Presses the keys together, and lets them go. */
export function chord(keys: string[]): InputEvent[] {
  return [
    ...keys.map((key) => ({ key, down: true })),
    ...[...keys].reverse().map((key) => ({ key, down: false })),
  ];
}

/** A whole stroke, so that no key stays down in the machine if the browser never sees it rise. */
export function strokeOf(event: KeyboardEvent): InputEvent[] {
  const match = /^(?:Key|Digit|Numpad)(\w)$|^(F\d+)$/.exec(event.code);
  const key = NAMES[event.code] ?? (match?.[1] ?? match?.[2])?.toLowerCase();
  if (!key) return [];
  const held = {
    ctrl: event.ctrlKey,
    alt: event.altKey,
    shift: event.shiftKey,
    meta_l: event.metaKey,
  };
  const modifiers = Object.entries(held).flatMap(([name, down]) => (down ? [name] : []));
  return chord([...modifiers, key]);
}
