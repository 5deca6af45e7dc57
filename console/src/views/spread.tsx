import type { Rewards, RewardValue } from "../api/types";
import { link, type Query, type Route } from "../route";
import { count, number, reward } from "../text/format";
import { Empty } from "../ui/states";

const BINS = 20;
const MOST_SINGLE = 12;

interface Bar {
  label: string;
  /** For those who cannot see where it stands. */
  name: string;
  count: number;
  filter: Query;
}

function barOf(label: string, values: RewardValue[]): Bar {
  const [low = 0, high = 0] = [values[0]?.low, values.at(-1)?.high];
  return {
    label,
    name: low === high ? `Reward ${reward(low)}` : `Rewards ${reward(low)} to ${reward(high)}`,
    count: values.reduce((sum, value) => sum + value.count, 0),
    filter: { min_reward: low, max_reward: high },
  };
}

/** A bar for each reward if there are few, and otherwise bins of a round width. */
function rewardBars(values: RewardValue[]): Bar[] {
  if (values.length <= MOST_SINGLE)
    return values.map((value) => barOf(reward(value.reward), [value]));
  const [least = 0, most = 0] = [values[0]?.reward, values.at(-1)?.reward];
  const rough = most / BINS - least / BINS;
  const unit = 10 ** Math.floor(Math.log10(rough));
  const width = unit * ([1, 2, 5].find((n) => n * unit >= rough * 0.999) ?? 10);
  // 0.3 / 0.05 is a little under 6.
  const binOf = (value: number) => Math.floor(value / width + 1e-9);
  const first = binOf(least);
  const length = binOf(most) - first + 1;
  // Rewards that differ only in their last bits defeat the arithmetic.
  if (!(length <= 2 * BINS)) return [barOf(reward(least), values)];
  return Array.from({ length }, (_, i) =>
    barOf(
      reward((first + i) * width),
      values.filter((value) => binOf(value.reward) === first + i),
    ),
  );
}

function barsWithoutReward({ statuses }: Rewards): Bar[] {
  return Object.entries(statuses)
    .filter(([status, n]) => status !== "graded" && n > 0)
    .map(([status, n]) => ({
      label: status,
      name: `Verdict ${status}`,
      count: n,
      filter: { verdict: status },
    }));
}

interface Props {
  job: string;
  rewards: Rewards;
  query: Route["query"];
}

/** Each bar is a link to its sandboxes. */
export function Spread({ job, rewards, query }: Props) {
  const scored = rewardBars(rewards.values);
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
