import type { Encoding } from "../api/types";

export function bytesOf(data: string, encoding?: Encoding): Uint8Array<ArrayBuffer> {
  if (encoding !== "base64") return new TextEncoder().encode(data);
  const raw = atob(data);
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return bytes;
}

export function textOf(data: string, encoding?: Encoding): string {
  if (encoding !== "base64") return data;
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytesOf(data, encoding));
}
