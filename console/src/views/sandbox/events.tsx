import { get } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Sandbox, SecurityEvent } from "../../api/types";
import { number } from "../../text/format";
import { Badge } from "../../ui/badge";
import { Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/table";
import { Code, Text, Time } from "../../ui/text";
import { isLive } from "./state";

const COLUMNS: Column<SecurityEvent>[] = [
  { name: "Kind", cell: ({ kind }) => <Badge tone="warn">{kind}</Badge> },
  { name: "Target", cell: ({ target }) => <Code value={target} /> },
  { name: "Detail", kind: "wide", cell: ({ detail }) => <Text value={detail} /> },
  { name: "Count", kind: "number", cell: ({ count }) => number(count) },
  { name: "First", cell: ({ first_at }) => <Time at={first_at} /> },
  { name: "Last", cell: ({ last_at }) => <Time at={last_at} /> },
];

export function Events({ box }: { box: Sandbox }) {
  const polled = usePoll(box.id, isLive(box) ? 3000 : null, (signal) =>
    get<{ events: SecurityEvent[] }>(["sandboxes", box.id, "events"], signal),
  );
  return (
    <Loaded from={polled}>
      {({ events }) => (
        <Table
          rows={events}
          columns={COLUMNS}
          keyOf={({ kind, target }) => `${kind} ${target}`}
          empty="It has been denied nothing."
        />
      )}
    </Loaded>
  );
}
