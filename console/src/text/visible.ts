// Characters that hide, or that move others: controls, bidi and other format marks, and separators.
const HIDDEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
// A colour sequence is marked whole, so that the eye can skip it.
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const IN_A_BLOCK = /(\x1b\[[0-9;]{0,32}m|(?:(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]){1,256})/u;
const IN_A_LINE = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}]{1,256})/u;
const NAMES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escaped(character: string): string {
  const code = character.codePointAt(0) ?? 0;
  const hex = code.toString(16);
  return NAMES[character] ?? (code < 0x100 ? `\\x${hex.padStart(2, "0")}` : `\\u{${hex}}`);
}

export const visible = (text: string) => text.replace(HIDDEN, escaped);

/** Plain text at the even places, and escapes at the odd ones. A block keeps its lines and tabs. */
export function splitHidden(text: string, block: boolean): string[] {
  const parts = text.split(block ? IN_A_BLOCK : IN_A_LINE);
  return parts.map((part, place) => (place % 2 ? visible(part) : part));
}

/** For a terminal, which needs its controls. */
export const visibleBidi = (text: string) => text.replace(/\p{Bidi_Control}/gu, escaped);
