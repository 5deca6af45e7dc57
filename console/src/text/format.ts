const plain = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });
const brief = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 4 });

export const MIB = 2 ** 20;

export const number = (value: number) => plain.format(value);
export const percent = (share: number) => `${Math.round(share * 100)}%`;
export const count = (n: number, one: string, many = `${one}s`) =>
  `${number(n)} ${n === 1 ? one : many}`;

export function reward(value: number): string {
  const size = Math.abs(value);
  return size >= 1e9 || (size > 0 && size < 1e-5) ? value.toExponential(2) : precise.format(value);
}

export function bytes(size: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), units.length - 1);
  return `${brief.format(size / 1024 ** power)} ${units[power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 0.9995) return `${brief.format(Math.round(seconds * 1e4) / 10)} ms`;
  if (seconds < 120) return `${brief.format(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172_800) return `${Math.round(seconds / 3600)} h`;
  return `${Math.round(seconds / 86_400)} days`;
}

const twoDigits = (...parts: number[]) => parts.map((part) => String(part).padStart(2, "0"));

/** These take seconds since 1970, and give local time. */
export function clock(time: number): string {
  const at = new Date(time * 1000);
  return twoDigits(at.getHours(), at.getMinutes(), at.getSeconds()).join(":");
}

export function day(time: number): string {
  const at = new Date(time * 1000);
  return twoDigits(at.getFullYear(), at.getMonth() + 1, at.getDate()).join("-");
}

export const shortDigest = (digest: string) => digest.replace(/^\w+:/, "").slice(0, 12);

/** A command as a shell would take it. */
export function commandLine(command: unknown): string {
  if (!Array.isArray(command)) return String(command ?? "");
  const quoted = (word: string) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
  return command.map((word) => quoted(String(word))).join(" ");
}
