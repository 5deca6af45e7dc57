import type { Query } from "../route";
import { getLines } from "./client";
import type { Entry } from "./types";

/** Of each stream and file, until the user asks for more. */
export const CLIP_BYTES = 4096;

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

/** Up to `limit` entries. Those of `last` that can no longer change are not fetched again. */
export async function renewJournal(
  sandbox: string,
  { from, limit, op }: { from: number; limit: number; op?: string },
  signal: AbortSignal,
  last?: JournalPart,
): Promise<JournalPart> {
  const known = last?.entries ?? [];
  const pending = known.findIndex((entry) => entry.status === "pending");
  const kept = pending < 0 ? known : known.slice(0, pending);
  const next = (kept.at(-1)?.seq ?? from - 1) + 1;
  const query = { op, limit: Math.max(limit - kept.length, 1), clip: CLIP_BYTES };
  const { entries, total } = await readJournal(sandbox, next, query, signal);
  return { entries: [...kept, ...entries].slice(0, limit), total };
}
