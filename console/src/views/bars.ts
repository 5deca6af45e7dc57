import type { Rewards, RewardValue } from "../api/types";
import type { Query } from "../route";
import { reward } from "../text/format";

const BINS = 20;
const MOST_SINGLE = 12;
// The server rounds rewards to a power of ten if more than this many differ.
const MOST_EXACT = 200;

export interface Bar {
  label: string;
  /** For those who cannot see where it stands. */
  name: string;
  count: number;
  /** Selects its sandboxes in a listing. */
  filter: Query;
}

const powerOfTenUnder = (value: number) => 10 ** Math.floor(Math.log10(value) + 1e-9);

/** How far a true reward may lie from its value. Rounding leaves a tenth of MOST_EXACT at least. */
function slackOf({ graded, values }: Rewards): number {
  if (graded <= MOST_EXACT || values.length <= MOST_SINGLE) return 0;
  const gaps = values.slice(1).map((value, i) => value.reward - (values[i]?.reward ?? 0));
  return powerOfTenUnder(Math.min(...gaps)) / 2;
}

function barOf(label: string, values: RewardValue[], all: Rewards): Bar {
  const [low = 0, high = 0] = [values[0]?.reward, values.at(-1)?.reward];
  // Values come with 15 digits, so 0.3 also stands for 0.1 + 0.2. So do a gateway's min and max.
  const edge = (value: number, side: number, slack = 0) =>
    Number((value + side * (slack || Math.abs(value) * 1e-13)).toPrecision(15));
  const slack = slackOf(all);
  return {
    label,
    name: low === high ? `Reward ${reward(low)}` : `Rewards ${reward(low)} to ${reward(high)}`,
    count: values.reduce((sum, value) => sum + value.count, 0),
    filter: {
      min_reward: Math.max(edge(low, -1, slack), edge(all.min ?? low, -1)),
      max_reward: Math.min(edge(high, 1, slack), edge(all.max ?? high, 1)),
    },
  };
}

/** A bar for each reward if there are few, and otherwise bins of a round width. */
export function rewardBars(all: Rewards): Bar[] {
  const { values } = all;
  if (values.length <= MOST_SINGLE)
    return values.map((one) => barOf(reward(one.reward), [one], all));
  const [least = 0, most = 0] = [values[0]?.reward, values.at(-1)?.reward];
  const rough = most / BINS - least / BINS;
  const unit = powerOfTenUnder(rough);
  const width = unit * ([1, 2, 5].find((n) => n * unit >= rough * 0.999) ?? 10);
  // 0.3 / 0.05 is a little under 6.
  const binOf = (value: number) => Math.floor(value / width + 1e-9);
  const first = binOf(least);
  const length = binOf(most) - first + 1;
  // Rewards that differ only in their last bits defeat the arithmetic.
  if (!(length <= 2 * BINS)) return [barOf(reward(least), values, all)];
  return Array.from({ length }, (_, i) => {
    const within = values.filter((value) => binOf(value.reward) === first + i);
    return barOf(reward((first + i) * width), within, all);
  });
}

export function barsWithoutReward({ statuses }: Rewards): Bar[] {
  return Object.entries(statuses)
    .filter(([status]) => status !== "graded")
    .map(([verdict, count]) => ({
      label: verdict,
      name: `Verdict ${verdict}`,
      count,
      filter: { verdict },
    }));
}
