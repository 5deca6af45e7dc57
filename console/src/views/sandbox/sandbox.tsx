import { get, request } from "../../api/client";
import { usePoll } from "../../api/poll";
import { mayAct } from "../../api/session";
import type { Key, Sandbox } from "../../api/types";
import { link, type Route } from "../../route";
import { Action } from "../../ui/action";
import { FaultBadge, Reward, State } from "../../ui/badge";
import { Choices, Heading } from "../../ui/layout";
import { Empty, Loaded } from "../../ui/states";
import { Labels, NameLink, Text, Time } from "../../ui/text";
import { Changes } from "./changes";
import { Details } from "./details";
import { Events } from "./events";
import { Screen } from "./screen";
import { isLive } from "./state";
import { Terminal } from "./terminal";
import { Timeline } from "./timeline";
import { Verdicts } from "./verdicts";

interface Props {
  me: Key;
  tab?: string;
  query: Route["query"];
}

function Actions({ box }: { box: Sandbox }) {
  const path = ["sandboxes", box.id];
  return (
    <>
      <Action
        label="Pause"
        disabled={box.state !== "running"}
        run={() => request("POST", [...path, "pause"])}
      />
      <Action
        label="Resume"
        disabled={box.state !== "paused"}
        run={() => request("POST", [...path, "resume"])}
      />
      <Action
        label="Stop"
        disabled={!isLive(box)}
        ask={{ title: "Stop this sandbox?", verb: "Stop the sandbox", danger: true }}
        run={() => request("DELETE", path)}
      >
        <p>Its processes and files cannot be brought back. Its journal stays for a while.</p>
      </Action>
    </>
  );
}

function Summary({ box }: { box: Sandbox }) {
  const fact = (name: string, value: unknown) =>
    value ? (
      <span>
        <span class="muted">{name}</span> {value}
      </span>
    ) : null;
  return (
    <div class="summary">
      {fact("Reward", box.verdict && <Reward of={box.verdict} />)}
      {fact("Image", box.image && <NameLink view="images" name={box.image} />)}
      {fact("Created", box.created_at && <Time at={box.created_at} />)}
      {fact("Paused by", box.paused_by)}
      {fact("Ended", box.ended_at && <Time at={box.ended_at} />)}
      {fact("Reason", box.state === "stopped" && box.reason && <Text value={box.reason} />)}
      <Labels
        of={box.labels}
        linkTo={(label) => link(box.job ? ["jobs", box.job] : ["sandboxes"], { label })}
      />
    </div>
  );
}

function Tabs({ me, box, tab = "journal", query }: Props & { box: Sandbox }) {
  const views = [
    { part: "journal", name: "Journal", view: <Timeline box={box} query={query} /> },
    { part: "files", name: "Changed files", view: <Changes box={box} query={query} /> },
    { part: "verdicts", name: "Verdicts", view: <Verdicts box={box} /> },
    { part: "events", name: "Security events", view: <Events box={box} /> },
    mayAct(me) && { part: "terminal", name: "Terminal", view: null },
    mayAct(me) &&
      box.backend === "vm" && { part: "screen", name: "Screen", view: <Screen box={box} /> },
    { part: "details", name: "Details", view: <Details box={box} /> },
  ].filter((view) => view !== false);
  const shown = views.find(({ part }) => part === tab);
  const choices = views.map(({ part, name }) => ({
    name,
    href: link(["sandboxes", box.id, part]),
    chosen: part === tab,
  }));
  return (
    <div class="panel">
      <Choices label="Parts of the sandbox" kind="tabs" of={choices} />
      {shown ? (
        shown.view
      ) : (
        <Empty>This sandbox has no such view, or your key may not use it.</Empty>
      )}
      {/* It stays open while the user looks at the other tabs. */}
      {mayAct(me) && <Terminal box={box} hidden={tab !== "terminal"} />}
    </div>
  );
}

export function SandboxView({ id, ...props }: Props & { id: string }) {
  const polled = usePoll(id, 2000, (signal) => get<Sandbox>(["sandboxes", id], signal));
  const box = polled.data;
  const above = box?.job ? (
    <>
      <a href={link(["jobs"])}>Jobs</a> / <NameLink view="jobs" name={box.job} />
    </>
  ) : (
    <a href={link(["sandboxes"])}>Sandboxes</a>
  );
  return (
    <>
      <Heading title={id} above={above} beside={box && <State of={box.state} />}>
        {box && mayAct(props.me) && <Actions box={box} />}
      </Heading>
      <Loaded from={polled}>
        {(found) => (
          <>
            <Summary box={found} />
            {found.state === "lost" && (
              <div class="notice platform" role="alert">
                <FaultBadge of="platform" />
                <b>This sandbox is lost. Do not count that against the agent.</b>
                <Text value={found.reason} />
              </div>
            )}
            <Tabs {...props} box={found} />
          </>
        )}
      </Loaded>
    </>
  );
}
