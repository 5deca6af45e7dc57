import { get } from "../../api/client";
import { refresh, usePoll } from "../../api/poll";
import type { Change, Sandbox } from "../../api/types";
import { linkWith, type Route } from "../../route";
import { bytes, count, number } from "../../text/format";
import { Badge, type Tone } from "../../ui/badge";
import { Empty, Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/table";
import { Code } from "../../ui/text";
import { isLive } from "./state";

const TONES: Record<Change["change"], Tone> = { added: "good", modified: "info", removed: "warn" };

const COLUMNS: Column<Change>[] = [
  { name: "Change", cell: ({ change }) => <Badge tone={TONES[change]}>{change}</Badge> },
  { name: "Path", kind: "wide", cell: ({ path }) => <Code value={path} /> },
  { name: "Type", cell: ({ type }) => type },
  {
    name: "Size",
    kind: "number",
    cell: ({ type, change, size }) => type === "file" && change !== "removed" && bytes(size),
  },
];

function Listing({ id, path }: { id: string; path?: string }) {
  // The server walks the sandbox's files for this, so it is not polled.
  const polled = usePoll(`beneath ${path}`, null, (signal) =>
    get<{ changes: Change[]; truncated: boolean }>(["sandboxes", id, "changes"], signal, { path }),
  );
  const found = polled.data?.changes.length ?? 0;
  return (
    <>
      <form
        class="toolbar"
        onSubmit={(event) => {
          event.preventDefault();
          const asked = String(new FormData(event.currentTarget).get("path"));
          if (asked === (path ?? "")) refresh();
          else location.hash = linkWith({ path: asked });
        }}
      >
        <input
          key={path}
          name="path"
          aria-label="Beneath the path"
          placeholder="Beneath the path /"
          defaultValue={path}
        />
        <button type="submit">Look again</button>
        <span class="muted">
          {polled.data?.truncated
            ? `Only the first ${number(found)} are listed. Give a path to see others.`
            : polled.data && `${count(found, "change")} against its image and layers`}
        </span>
      </form>
      <Loaded from={polled}>
        {({ changes, truncated }) => (
          <Table
            rows={changes}
            columns={COLUMNS}
            keyOf={(change) => change.path}
            empty={truncated ? "There is too much to look through." : "No file has changed."}
          />
        )}
      </Loaded>
    </>
  );
}

export function Changes({ box, query }: { box: Sandbox; query: Route["query"] }) {
  if (!isLive(box))
    return <Empty>Its files went with it. The journal shows what was written and run.</Empty>;
  return <Listing id={box.id} path={query.path} />;
}
