import type { Activity, Fault, Node, PlatformFault } from "../../api/types";
import { count, duration } from "../../text/format";
import { Panel } from "../../ui/layout";
import { type Column, Table } from "../../ui/table";
import { Code, SandboxLink, Text, Time } from "../../ui/text";

interface Props {
  activity: Activity;
  seconds: number;
}

const faultsIn = ({ activity, seconds }: Props) =>
  activity.faults.filter(({ time }) => time > activity.now - seconds);

/** Answers, in one line, whether the platform is at fault. */
export function Health({ nodes, ...props }: Props & { nodes: Node[] }) {
  const { activity, seconds } = props;
  const points = activity.points.filter(({ time }) => time > activity.now - seconds);
  const sum = (fault: Fault) => points.reduce((total, point) => total + point.failures[fault], 0);
  // The list has the newest before any point does, and the points have those that it dropped.
  const platform = Math.max(sum("platform"), faultsIn(props).length);
  const gone = nodes.filter(({ state }) => state === "away" || state === "lost");
  const absent = new Set([...gone.map(({ name }) => name), ...activity.absent]).size;
  // A server forgets at a restart, and must not vouch for a time that it did not see.
  const watched = Math.min(seconds, (points.length + 1) * activity.step);
  return (
    <div class={`health notice ${platform + absent > 0 ? "platform" : "good"}`} role="status">
      <b>
        {platform > 0 ? count(platform, "platform fault") : "No platform faults"} in the last{" "}
        {duration(platform > 0 ? seconds : watched)}
        {absent > 0 && `, and ${count(absent, "node")} out of reach`}
      </b>
      <span>
        Not the platform's: {count(sum("workload"), "workload fault")} and{" "}
        {count(sum("caller"), "caller fault")}
      </span>
    </div>
  );
}

const COLUMNS: Column<PlatformFault>[] = [
  { name: "Time", cell: ({ time }) => <Time at={time} /> },
  { name: "Code", cell: ({ code }) => <Code value={code} /> },
  { name: "Message", kind: "wide", cell: ({ message }) => <Text value={message} /> },
  { name: "Sandbox", cell: ({ sandbox }) => sandbox && <SandboxLink id={sandbox} /> },
  { name: "Node", cell: ({ node }) => <Code value={node ?? ""} /> },
  { name: "Request", cell: ({ request_id }) => <Code value={request_id} /> },
];

export function Faults(props: Props) {
  const faults = faultsIn(props);
  const keyOf = (fault: PlatformFault) => `${fault.time} ${fault.request_id} ${fault.sandbox}`;
  return faults.length > 0 ? (
    <Panel title="Platform faults">
      <Table rows={faults} columns={COLUMNS} keyOf={keyOf} empty="" pageSize={5} />
    </Panel>
  ) : null;
}
