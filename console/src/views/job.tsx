import { get, request } from "../api/client";
import { usePoll } from "../api/poll";
import { mayAct } from "../api/session";
import type { Job, Key, Rewards, Sandbox } from "../api/types";
import { link, type Route } from "../route";
import { count, number, reward } from "../text/format";
import { Action } from "../ui/action";
import { Facts, Heading, Panel } from "../ui/layout";
import { Loaded } from "../ui/states";
import { Code } from "../ui/text";
import { Lease } from "./jobs";
import { SandboxList } from "./sandboxes";
import { Spread } from "./spread";

const MOST_LOST = 100;

function Actions({ job }: { job: Job }) {
  const path = ["jobs", job.name];
  const live = job.running + job.paused;
  return (
    <>
      <Action
        label="Pause"
        disabled={job.running === 0}
        run={() => request("POST", [...path, "pause"])}
      />
      <Action
        label="Resume"
        disabled={job.paused === 0}
        run={() => request("POST", [...path, "resume"])}
      />
      <Action
        label="Stop"
        disabled={live === 0}
        ask={{ title: "Stop this job?", verb: "Stop the job", danger: true }}
        run={() => request("DELETE", path)}
      >
        <p>
          This ends {count(live, "sandbox", "sandboxes")} of <Code value={job.name} />. Their
          processes and files cannot be brought back.
        </p>
      </Action>
    </>
  );
}

/** Sets the platform's losses apart, so that nobody reads them as bad rollouts. */
function Losses({ job }: { job: string }) {
  const query = { job, all: true, state: "lost", limit: MOST_LOST };
  const { data } = usePoll(job, 10_000, (signal) =>
    get<{ sandboxes: Sandbox[] }>(["sandboxes"], signal, query),
  );
  const lost = data?.sandboxes.length ?? 0;
  return lost > 0 ? (
    <div class="notice platform" role="status">
      <b>
        The platform lost {lost === MOST_LOST && "at least "}
        {count(lost, "sandbox", "sandboxes")} of this job.
      </b>
      <a href={link(["jobs", job], { state: "lost" })}>Show them</a>
    </div>
  ) : null;
}

function Absence({ nodes }: { nodes: string[] }) {
  return nodes.length > 0 ? (
    <div class="notice platform" role="status">
      <b>These figures may be incomplete.</b>
      They lack whatever the job has on {count(nodes.length, "node")} out of reach.
    </div>
  ) : null;
}

export function JobView({ me, name, query }: { me: Key; name: string; query: Route["query"] }) {
  const job = usePoll(name, 3000, (signal) => get<Job>(["jobs", name], signal));
  const rewards = usePoll(name, 3000, (signal) => get<Rewards>(["jobs", name, "rewards"], signal));
  const mean = rewards.data?.mean ?? null;
  return (
    <>
      <Heading
        title={name}
        above={<a href={link(["jobs"])}>Jobs</a>}
        beside={job.data && <Lease of={job.data} />}
      >
        {job.data && mayAct(me) && <Actions job={job.data} />}
      </Heading>
      <Losses job={name} />
      <Absence nodes={rewards.data?.absent ?? []} />
      <Loaded from={job}>
        {({ running, paused, ended }) => (
          <Facts
            tiles
            of={{
              Running: number(running),
              Paused: number(paused),
              Ended: number(ended),
              Graded: rewards.data ? number(rewards.data.graded) : "–",
              "Mean reward": mean === null ? "–" : reward(mean),
            }}
          />
        )}
      </Loaded>
      <Panel title="Spread of rewards">
        <Loaded from={rewards}>
          {(data) => <Spread job={name} rewards={data} query={query} />}
        </Loaded>
      </Panel>
      <SandboxList job={name} query={query} />
    </>
  );
}
