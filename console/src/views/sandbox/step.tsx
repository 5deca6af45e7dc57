import { useState } from "preact/hooks";
import { readJournal } from "../../api/journal";
import type { CommandResult, Entry, Verdict } from "../../api/types";
import { link } from "../../route";
import { textOf } from "../../text/bytes";
import { bytes, duration } from "../../text/format";
import { Badge, Reward } from "../../ui/badge";
import { Problem } from "../../ui/states";
import { Time } from "../../ui/text";
import { Grading } from "./grading";
import { Output } from "./output";
import { subjectOf } from "./subject";

const COMMANDS = ["exec", "spawn", "shell_run"];

const verdictIn = (entry: Entry) =>
  entry.op === "verify" ? (entry.result as unknown as Verdict | null) : null;

/** How its command ended, or its grader's. */
function resultIn(entry: Entry): CommandResult | null {
  if (entry.result?.outcome) return entry.result as unknown as CommandResult;
  return verdictIn(entry)?.result ?? null;
}

function Ending({ entry }: { entry: Entry }) {
  const [verdict, result] = [verdictIn(entry), resultIn(entry)];
  if (entry.status === "pending") return <Badge tone="info">no result yet</Badge>;
  if (entry.status === "unknown") return <Badge tone="plain">outcome unknown</Badge>;
  if (verdict) {
    return (
      <span>
        {verdict.reward !== null && "reward"} <Reward of={verdict} />
      </span>
    );
  }
  if (typeof entry.result?.size === "number")
    return <span class="muted">{bytes(entry.result.size)}</span>;
  if (!result) return null;
  const words: Record<string, string> = {
    exited: `exit ${result.exit_code}`,
    signaled: `signal ${result.signal}`,
    oom: "out of memory",
  };
  return (
    <>
      <span class="muted">{duration(result.duration)}</span>
      <Badge tone={result.exit_code === 0 ? "good" : "warn"}>
        {words[result.outcome] ?? result.outcome}
      </Badge>
    </>
  );
}

interface Props {
  sandbox: string;
  entry: Entry;
  /** Later entries that fed the same process. */
  moreInput?: Entry[];
}

/** One entry of a journal: what was asked, what was sent, and what came of it. */
export function Step({ sandbox, entry: given, moreInput = [] }: Props) {
  const [whole, setWhole] = useState<Entry>();
  const entry = whole && whole.status === given.status ? whole : given;
  const { seq, op, content, error } = entry;
  const [verdict, result] = [verdictIn(entry), resultIn(entry)];
  const fetchWhole = entry.clipped
    ? async () => setWhole((await readJournal(sandbox, seq, { limit: 1 })).entries[0])
    : undefined;
  const sent = [entry, ...moreInput]
    .map((one) => textOf(one.content?.data ?? "", one.content?.data_encoding))
    .join("");
  const isTar = op === "upload" || op === "verify";

  return (
    <li class={`step ${COMMANDS.includes(op) ? "command" : ""}`}>
      <div class="when">
        <a
          href={link(["sandboxes", sandbox, "journal"], { from: seq })}
          title="The journal from here on"
        >
          #{seq}
        </a>
        <Time at={entry.started_at} />
      </div>
      <div class="what">
        <div class="head">
          <span class="op">{op}</span>
          <Output bare name="request" data={subjectOf(entry)} />
          <Ending entry={entry} />
        </div>
        {content && !isTar && (
          <Output
            name={op === "write" ? "file" : "stdin"}
            data={moreInput.length > 0 ? sent : (content.data ?? "")}
            encoding={moreInput.length > 0 ? "utf8" : content.data_encoding}
            total={content.size}
            fetchWhole={fetchWhole}
          />
        )}
        {error && <Problem error={error} />}
        {verdict && <Grading verdict={verdict} />}
        {result &&
          (["stdout", "stderr"] as const).map((stream) => (
            <Output
              name={stream}
              data={result[stream]}
              encoding={result[`${stream}_encoding`]}
              total={result[`${stream}_total`]}
              fetchWhole={fetchWhole}
            />
          ))}
      </div>
    </li>
  );
}
