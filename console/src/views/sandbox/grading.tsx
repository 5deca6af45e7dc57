import type { Verdict } from "../../api/types";
import { reward } from "../../text/format";
import { Badge } from "../../ui/badge";
import { Table } from "../../ui/table";
import { Code, Labels, Text } from "../../ui/text";
import { Output } from "./output";

/** What a verdict says beyond its reward. */
export function Grading({ verdict: { rewards, detail, findings } }: { verdict: Verdict }) {
  const named = Object.entries(rewards).filter(([name]) => name !== "reward");
  return (
    <>
      {named.length > 0 && (
        <Labels of={Object.fromEntries(named.map(([name, value]) => [name, reward(value)]))} />
      )}
      <Output name="detail" data={detail} />
      {findings.length > 0 && (
        <div class="findings">
          <Table
            rows={findings}
            columns={[
              { name: "Finding", cell: ({ kind }) => <Badge tone="warn">{kind}</Badge> },
              { name: "Path", cell: ({ path }) => <Code value={path} /> },
              { name: "Detail", kind: "wide", cell: (finding) => <Text value={finding.detail} /> },
            ]}
            keyOf={({ kind, path }) => `${kind} ${path}`}
            empty=""
            pageSize={10}
          />
        </div>
      )}
    </>
  );
}
