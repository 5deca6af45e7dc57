import type { Query } from "../route";
import { getLines } from "./client";
import type { Entry } from "./types";

/** Of each stream and file, until the user asks for more. */
const CLIP_BYTES = 16_384;
const MOST_ASKED_SINGLY = 4;

export interface JournalPart {
  entries: Entry[];
  /** Of the whole journal. */
  total: number;
}

type Line = { type: "entry"; entry: Entry } | { type: "result"; entries: number };

export async function readJournal(
  sandbox: string,
  from: number,
  query: Query,
  signal?: AbortSignal,
): Promise<JournalPart> {
  const part: JournalPart = { entries: [], total: 0 };
  const asked = { ...query, after: from > 0 ? from - 1 : null };
  for await (const line of getLines<Line>(["sandboxes", sandbox, "journal"], signal, asked)) {
    if (line.type === "entry") part.entries.push(line.entry);
    if (line.type === "result") part.total = line.entries;
  }
  return part;
}

/** Up to `limit` entries from `from` on. Of those in `last`, only pending ones can have changed. */
export async function renewJournal(
  sandbox: string,
  { from, limit }: { from: number; limit: number },
  signal: AbortSignal,
  last?: JournalPart,
): Promise<JournalPart> {
  const read = (seq: number, most: number) =>
    readJournal(sandbox, seq, { limit: Math.max(most, 1), clip: CLIP_BYTES }, signal);
  const entries = [...(last?.entries ?? [])];
  const pending = entries.filter(({ status }) => status === "pending");
  // A service that never ends must not have all that follows it fetched again and again.
  for (const entry of pending.slice(0, MOST_ASKED_SINGLY)) {
    entries[entries.indexOf(entry)] = (await read(entry.seq, 1)).entries[0] ?? entry;
  }
  const further = pending[MOST_ASKED_SINGLY];
  if (further) entries.length = entries.indexOf(further);
  const rest = await read((entries.at(-1)?.seq ?? from - 1) + 1, limit - entries.length);
  return { entries: [...entries, ...rest.entries].slice(0, limit), total: rest.total };
}

export function readVerdicts(sandbox: string, limit: number, signal: AbortSignal) {
  return readJournal(sandbox, 0, { op: "verify", limit, clip: CLIP_BYTES }, signal);
}
