import { get } from "../../api/client";
import type { Activity, Point } from "../../api/types";

// Through a gateway, a node's share of the newest points may come late.
const OVERLAP_STEPS = 3;
const KEPT_SECONDS = 3600;

/** Fetches only the points that `last` lacks. */
export async function renewActivity(signal: AbortSignal, last?: Activity): Promise<Activity> {
  const since = last?.points.at(-1 - OVERLAP_STEPS)?.time ?? 0;
  const fresh = await get<Activity>(["activity"], signal, { since });
  // A node that is back brings its share of the older points too.
  if (last?.absent.some((node) => !fresh.absent.includes(node))) return renewActivity(signal);
  const kept = last?.points.filter(({ time }) => time <= since && time > fresh.now - KEPT_SECONDS);
  return { ...fresh, points: [...(kept ?? []), ...fresh.points] };
}

/** Every step of the last `seconds`, with no point where the server has none. */
export function windowOf({ step, now, points }: Activity, seconds: number) {
  const newest = points.at(-1)?.time ?? 0;
  const end = Math.max(newest, (Math.floor(now / step) - 2) * step);
  const times = Array.from({ length: seconds / step + 1 }, (_, i) => end - seconds + i * step);
  const byTime = new Map(points.map((point) => [point.time, point]));
  return { times, points: times.map((time): Point | undefined => byTime.get(time)) };
}

/** Estimates it within its bucket, as Prometheus does. Past the last bound it gives that bound. */
export function quantile(share: number, counts: number[], bounds: number[]): number | null {
  let rank = share * counts.reduce((sum, count) => sum + count, 0);
  if (rank === 0) return null;
  for (const [bucket, upper] of bounds.entries()) {
    const count = counts[bucket] ?? 0;
    const lower = bounds[bucket - 1] ?? 0;
    if (rank <= count) return lower + ((upper - lower) * rank) / count;
    rank -= count;
  }
  return bounds.at(-1) ?? null;
}
