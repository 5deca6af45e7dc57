import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { asApiError, get, reachable } from "../api/client";
import { usePoll } from "../api/poll";
import { signOut } from "../api/session";
import type { Key } from "../api/types";
import { link, type Route, route } from "../route";
import { useStore } from "../store";
import { Badge } from "../ui/badge";
import { Choices, Heading } from "../ui/layout";
import { Empty, Loaded, Problem } from "../ui/states";
import { Text } from "../ui/text";
import { Find } from "./find";
import { Images, ImageView } from "./images";
import { JobView } from "./job";
import { Jobs } from "./jobs";
import { Overview } from "./overview/overview";
import { Projects } from "./projects/projects";
import { SandboxView } from "./sandbox/sandbox";
import { Sandboxes } from "./sandboxes";

const VIEWS = {
  Overview: "",
  Jobs: "jobs",
  Sandboxes: "sandboxes",
  Images: "images",
  Projects: "projects",
};

function View({ me, at: { parts, query } }: { me: Key; at: Route }) {
  const [crash] = useErrorBoundary();
  if (crash) return <Problem error={asApiError(crash)} />;
  const [view = "", name, tab] = parts;
  switch (view) {
    case "":
      return <Overview me={me} query={query} />;
    case "jobs":
      return name ? <JobView me={me} name={name} query={query} /> : <Jobs />;
    case "sandboxes":
      return name ? (
        <SandboxView me={me} id={name} tab={tab} query={query} />
      ) : (
        <Sandboxes query={query} />
      );
    case "images":
      return name ? <ImageView name={name} /> : <Images />;
    case "projects":
      return <Projects me={me} />;
    default:
      return (
        <>
          <Heading title="No such page" />
          <Empty>
            The console has nothing at this address. <a href={link([])}>Go to the overview.</a>
          </Empty>
        </>
      );
  }
}

/** What surrounds every view. */
export function Frame() {
  const at = useStore(route);
  const online = useStore(reachable);
  // Asked again, so that even a view that never changes notices a revoked key or a lost server.
  const me = usePoll("me", 5000, (signal) => get<Key>(["me"], signal));
  const main = useRef<HTMLElement>(null);
  const place = JSON.stringify(at.parts.slice(0, 2));
  useLayoutEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  const views = Object.entries(VIEWS).map(([name, part]) => ({
    name,
    href: link([part]),
    chosen: part === (at.parts[0] ?? ""),
  }));
  return (
    <>
      <header class="bar">
        <a class="brand" href={link([])}>
          <img src="/console/icon.svg" alt="" width="22" height="22" />
          dsec
        </a>
        <Choices label="Views" kind="tabs" of={views} />
        <Find />
        {me.data && (
          <span class="who">
            <Text value={`${me.data.name} in ${me.data.project}`} />
            <Badge tone="plain">{me.data.role}</Badge>
          </span>
        )}
        <button type="button" onClick={() => signOut()}>
          Sign out
        </button>
      </header>
      {!online && (
        <div class="offline" role="alert">
          The server does not answer, so this page may be out of date. Trying again…
        </div>
      )}
      <main ref={main} tabIndex={-1}>
        <Loaded from={me}>{(key) => <View key={place} me={key} at={at} />}</Loaded>
      </main>
    </>
  );
}
