import { useState } from "preact/hooks";
import { get } from "../api/client";
import { usePoll } from "../api/poll";
import type { Job } from "../api/types";
import { duration, number } from "../text/format";
import { Badge } from "../ui/badge";
import { Filter, Heading } from "../ui/layout";
import { Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { NameLink } from "../ui/text";

export function Lease({ of: { lease } }: { of: Job }) {
  if (!lease) return null;
  if (lease.lapsed) return <Badge tone="warn">lease lapsed</Badge>;
  return <Badge tone="good">leased for {duration(Math.ceil(lease.expires_in))} more</Badge>;
}

const COLUMNS: Column<Job>[] = [
  { name: "Job", kind: "wide", cell: ({ name }) => <NameLink view="jobs" name={name} /> },
  { name: "Lease", cell: (job) => <Lease of={job} /> },
  { name: "Running", kind: "number", cell: ({ running }) => number(running) },
  { name: "Paused", kind: "number", cell: ({ paused }) => number(paused) },
  { name: "Ended", kind: "number", cell: ({ ended }) => number(ended) },
];

const NO_JOBS = (
  <>
    No jobs yet. Sandboxes join one by name: <code>client.create("base", job="run-1")</code>
  </>
);

export function Jobs() {
  const [filter, setFilter] = useState("");
  const polled = usePoll("jobs", 3000, (signal) =>
    get<{ jobs: Job[] }>(["jobs"], signal, { all: true }),
  );
  const over = (job: Job) => Number(job.running + job.paused === 0);
  return (
    <>
      <Heading title="Jobs">
        <Filter label="Filter by name" onChange={setFilter} />
      </Heading>
      <div class="panel">
        <Loaded from={polled}>
          {({ jobs }) => (
            <Table
              rows={jobs
                .filter(({ name }) => name.includes(filter))
                .sort((a, b) => over(a) - over(b))}
              columns={COLUMNS}
              keyOf={({ name }) => name}
              empty={jobs.length > 0 ? "No job matches." : NO_JOBS}
            />
          )}
        </Loaded>
      </div>
    </>
  );
}
