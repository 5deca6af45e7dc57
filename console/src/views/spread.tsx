import type { Rewards } from "../api/types";
import { link, type Route } from "../route";
import { count, number } from "../text/format";
import { Empty } from "../ui/states";
import { type Bar, barsWithoutReward, rewardBars } from "./bars";

interface Props {
  job: string;
  rewards: Rewards;
  query: Route["query"];
}

/** Each bar is a link to its sandboxes. */
export function Spread({ job, rewards, query }: Props) {
  const scored = rewardBars(rewards);
  const unscored = barsWithoutReward(rewards);
  const tallest = Math.max(0, ...[...scored, ...unscored].map((bar) => bar.count));
  if (tallest === 0) {
    return (
      <Empty>
        No rewards yet. They appear here once <code>box.verify(…)</code> has graded a sandbox of
        this job.
      </Empty>
    );
  }

  function draw({ label, name, count: n, filter }: Bar) {
    const chosen =
      n > 0 && Object.entries(filter).every(([key, value]) => query[key] === String(value));
    const title = n > 0 ? `${name}: ${count(n, "sandbox", "sandboxes")}` : undefined;
    return (
      <a
        key={label}
        href={n > 0 ? link(["jobs", job], chosen ? {} : filter) : undefined}
        title={title}
        aria-label={title}
        aria-current={chosen}
      >
        <b>{n > 0 && number(n)}</b>
        <i style={{ height: n > 0 ? `${Math.max((n / tallest) * 96, 2)}px` : "0" }} />
        <span>{label}</span>
      </a>
    );
  }

  return (
    <div class="spread">
      {scored.length > 0 && <div class="bars">{scored.map(draw)}</div>}
      {unscored.length > 0 && <div class="bars unscored">{unscored.map(draw)}</div>}
    </div>
  );
}
