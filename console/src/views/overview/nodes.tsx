import type { Node } from "../../api/types";
import { bytes, MIB, number, percent } from "../../text/format";
import { State } from "../../ui/badge";
import { Meter } from "../../ui/layout";
import { type Column, Table } from "../../ui/table";
import { Code, Labels, Text } from "../../ui/text";

const COLUMNS: Column<Node>[] = [
  { name: "Node", cell: ({ name }) => <Code value={name} /> },
  { name: "State", cell: ({ state }) => <State of={state} /> },
  { name: "Load", kind: "number", cell: ({ load }) => percent(load) },
  {
    name: "Sandboxes",
    cell: (node) => <Meter used={node.sandboxes} limit={node.max_sandboxes} format={number} />,
  },
  { name: "CPUs", kind: "number", cell: ({ cpus }) => number(cpus) },
  { name: "Memory", kind: "number", cell: ({ memory_mb }) => bytes(memory_mb * MIB) },
  { name: "Backends", cell: ({ backends }) => <Text value={backends.join(", ")} /> },
  { name: "Address", cell: ({ address }) => <Code value={address} /> },
  { name: "Version", cell: ({ version }) => <Text value={version} /> },
  { name: "Labels", kind: "wide", cell: ({ labels }) => <Labels of={labels} /> },
];

/** Those that need attention come first. */
export function NodeTable({ nodes }: { nodes: Node[] }) {
  const rows = [...nodes].sort((a, b) => Number(a.state === "ready") - Number(b.state === "ready"));
  return (
    <Table
      rows={rows}
      columns={COLUMNS}
      keyOf={({ name }) => name}
      empty="No node has joined."
      pageSize={20}
    />
  );
}
