import { type JournalPart, renewJournal } from "../../api/journal";
import { usePoll } from "../../api/poll";
import type { Entry, Sandbox } from "../../api/types";
import { linkWith, type Route } from "../../route";
import { number } from "../../text/format";
import { Empty, Loaded } from "../../ui/states";
import { isLive } from "./state";
import { Step } from "./step";

const PAGE_SIZE = 100;

/** A terminal makes an entry of every key, so a run of input to one process is one step. */
function stepsOf(entries: Entry[]): [Entry, ...Entry[]][] {
  const typedTo = (entry: Entry) =>
    entry.op === "input" &&
    entry.status === "done" &&
    entry.content?.data &&
    !entry.clipped &&
    entry.request.process;
  const steps: [Entry, ...Entry[]][] = [];
  for (const entry of entries) {
    const last = steps.at(-1);
    if (last && typedTo(entry) && typedTo(entry) === typedTo(last[0])) last.push(entry);
    else steps.push([entry]);
  }
  return steps;
}

function Pager({ from, part: { entries, total } }: { from: number; part: JournalPart }) {
  if (from === 0 && total <= PAGE_SIZE) return null;
  const more = from + PAGE_SIZE < total;
  const to = (name: string, seq: number, possible: boolean) => (
    <a class="button" href={possible ? linkWith({ from: Math.max(seq, 0) || null }) : undefined}>
      {name}
    </a>
  );
  return (
    <div class="pager">
      <span class="muted">
        {entries.length > 0 && `#${from} to #${entries.at(-1)?.seq} of `}
        {number(total)} entries
      </span>
      {to("First", 0, from > 0)}
      {to("Earlier", from - PAGE_SIZE, from > 0)}
      {to("Later", from + PAGE_SIZE, more)}
      {to("Last", total - PAGE_SIZE, more)}
    </div>
  );
}

export function Timeline({ box, query }: { box: Sandbox; query: Route["query"] }) {
  const from = /^\d{1,15}$/.test(query.from ?? "") ? Number(query.from) : 0;
  const polled = usePoll<JournalPart>(`from ${from}`, isLive(box) ? 1500 : 10_000, (signal, last) =>
    renewJournal(box.id, { from, limit: PAGE_SIZE }, signal, last),
  );
  return (
    <Loaded from={polled}>
      {(part) => (
        <>
          <Pager from={from} part={part} />
          {part.entries.length === 0 && <Empty>The journal has no entry from #{from} on.</Empty>}
          <ol class="timeline" aria-label="Journal">
            {stepsOf(part.entries).map(([entry, ...rest]) => (
              <Step key={entry.seq} sandbox={box.id} entry={entry} moreInput={rest} />
            ))}
          </ol>
          <Pager from={from} part={part} />
        </>
      )}
    </Loaded>
  );
}
