import { type JournalPart, readVerdicts } from "../../api/journal";
import { usePoll } from "../../api/poll";
import type { Sandbox } from "../../api/types";
import { Empty, Loaded } from "../../ui/states";
import { Step } from "./step";

const MOST = 200;

export function Verdicts({ box }: { box: Sandbox }) {
  // The server reads the whole journal for these, so it is asked again only after a new verdict.
  const polled = usePoll<JournalPart>(`verdict ${box.verdict?.at}`, null, (signal) =>
    readVerdicts(box.id, MOST, signal),
  );
  return (
    <Loaded from={polled}>
      {({ entries }) =>
        entries.length === 0 ? (
          <Empty>This sandbox has not been graded.</Empty>
        ) : (
          <>
            {entries.length === MOST && (
              <div class="toolbar muted">These are the first {MOST}. The journal has the rest.</div>
            )}
            <ol class="timeline" aria-label="Verdicts">
              {[...entries].reverse().map((entry) => (
                <Step key={entry.seq} sandbox={box.id} entry={entry} />
              ))}
            </ol>
          </>
        )
      }
    </Loaded>
  );
}
