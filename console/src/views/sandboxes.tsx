import { get } from "../api/client";
import { usePoll } from "../api/poll";
import type { Sandbox } from "../api/types";
import { linkWith, type Query, queryText, type Route } from "../route";
import { duration, reward } from "../text/format";
import { Reward, State } from "../ui/badge";
import { Choices, Heading, Panel } from "../ui/layout";
import { Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { Labels, NameLink, SandboxLink, Text, Time } from "../ui/text";

const PAGE_SIZE = 50;
const STATES = ["running", "paused", "stopped", "lost"];

interface Page {
  sandboxes: Sandbox[];
  next: string | null;
}

const narrowed = (changes: Query) => linkWith({ ...changes, after: null });

function columns(withJob: boolean): (Column<Sandbox> | false)[] {
  return [
    { name: "Sandbox", cell: ({ id }) => <SandboxLink id={id} /> },
    { name: "State", cell: ({ state }) => <State of={state} /> },
    { name: "Reward", kind: "number", cell: ({ verdict }) => verdict && <Reward of={verdict} /> },
    withJob && { name: "Job", cell: ({ job }) => <NameLink view="jobs" name={job} /> },
    {
      name: "Labels",
      kind: "wide",
      cell: (box) => <Labels of={box.labels} linkTo={(label) => narrowed({ label })} />,
    },
    { name: "Image", cell: ({ image }) => <Text value={image} /> },
    { name: "Backend", cell: ({ backend }) => backend },
    { name: "Created", cell: ({ created_at }) => <Time at={created_at} /> },
    {
      name: "Lasted",
      kind: "number",
      cell: (box) => box.ended_at && duration(box.ended_at - box.created_at),
    },
  ];
}

/** The filters in force, each as a link that lifts it. */
function Chips({ query: { label, verdict, min_reward, max_reward } }: { query: Route["query"] }) {
  const [low, high] = [min_reward, max_reward].map((bound) =>
    bound ? reward(Number(bound)) : "any",
  );
  const chip = (text: string, lifted: Query) => (
    <a class="chip" href={narrowed(lifted)} title="Remove this filter">
      <Text value={text} /> ×
    </a>
  );
  return (
    <>
      {(min_reward || max_reward) &&
        chip(`reward ${low === high ? low : `${low} to ${high}`}`, {
          min_reward: null,
          max_reward: null,
        })}
      {verdict && chip(`verdict ${verdict}`, { verdict: null })}
      {label && chip(label, { label: null })}
    </>
  );
}

/** One page, newest first. The server filters, and the address holds the filters and the page. */
export function SandboxList({ job, query }: { job?: string; query: Route["query"] }) {
  const { state, label, verdict, min_reward, max_reward, after } = query;
  const filters = { state, label, verdict, min_reward, max_reward, after };
  const asked = { ...filters, job, all: true, order: "newest", limit: PAGE_SIZE };
  const page = usePoll(queryText(asked), 3000, (signal) => get<Page>(["sandboxes"], signal, asked));
  const states = [undefined, ...STATES].map((choice) => ({
    name: choice ?? "all",
    href: narrowed({ state: choice }),
    chosen: choice === state,
  }));
  const tools = (
    <>
      <Chips query={query} />
      <Choices label="State" kind="switch" of={states} />
    </>
  );
  return (
    <Panel title={job ? "Sandboxes" : "Newest first"} tools={tools}>
      <Loaded from={page}>
        {({ sandboxes, next }) => (
          <>
            <Table
              rows={sandboxes}
              columns={columns(!job)}
              keyOf={({ id }) => id}
              empty={
                queryText(filters)
                  ? "No sandbox matches."
                  : "No sandbox is running, and none ended lately."
              }
            />
            {(after || next) && (
              <div class="pager">
                <a class="button" href={after && narrowed({})}>
                  Newest
                </a>
                <a class="button" href={next ? linkWith({ after: next }) : undefined}>
                  Older
                </a>
              </div>
            )}
          </>
        )}
      </Loaded>
    </Panel>
  );
}

export function Sandboxes({ query }: { query: Route["query"] }) {
  return (
    <>
      <Heading title="Sandboxes" />
      <SandboxList query={query} />
    </>
  );
}
