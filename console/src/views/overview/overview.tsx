import { get } from "../../api/client";
import { usePoll } from "../../api/poll";
import { mayOperate } from "../../api/session";
import type { Key, Node } from "../../api/types";
import { linkWith, type Route } from "../../route";
import { Choices, Heading, Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { renewActivity } from "./activity";
import { Faults, Health } from "./health";
import { NodeTable } from "./nodes";
import { Plots } from "./plots";

const MINUTES = [5, 15, 60];

export function Overview({ me, query }: { me: Key; query: Route["query"] }) {
  const minutes = MINUTES.find((choice) => choice === Number(query.minutes)) ?? 15;
  const seconds = minutes * 60;
  const operator = mayOperate(me);
  const activity = usePoll("activity", 2500, renewActivity);
  const nodes = usePoll("nodes", operator ? 5000 : null, async (signal) =>
    operator ? (await get<{ nodes: Node[] }>(["nodes"], signal)).nodes : [],
  );
  const spans = MINUTES.map((choice) => ({
    name: `${choice} min`,
    href: linkWith({ minutes: choice }),
    chosen: choice === minutes,
  }));
  return (
    <>
      <Heading title="Overview">
        <Choices label="Time span" kind="switch" of={spans} />
      </Heading>
      <Loaded from={activity}>
        {(data) => (
          <>
            <Health activity={data} seconds={seconds} nodes={nodes.data ?? []} />
            <Faults activity={data} seconds={seconds} />
            <Plots activity={data} seconds={seconds} cache={operator} />
          </>
        )}
      </Loaded>
      {operator && (
        <Panel title="Nodes">
          <Loaded from={nodes}>{(data) => <NodeTable nodes={data} />}</Loaded>
        </Panel>
      )}
    </>
  );
}
