import type { Activity, Point } from "../../api/types";
import { bytes, duration, MIB, number } from "../../text/format";
import { Plot } from "../../ui/plot";
import { quantile, windowOf } from "./activity";

const POWERS_OF_TWO = Array.from({ length: 56 }, (_, power) => 2 ** power);
const WHOLE = Array.from({ length: 9 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();

interface Props {
  activity: Activity;
  seconds: number;
  /** The cache is shared by all projects, so few keys may see it. */
  cache: boolean;
}

export function Plots({ activity, seconds, cache }: Props) {
  const { times, points } = windowOf(activity, seconds);
  const each = (read: (point: Point) => number | null) =>
    points.map((point) => (point ? read(point) : null));
  const rate = (read: (point: Point) => number | null) =>
    each((point) => (read(point) ?? 0) / activity.step);
  const latency = (share: number) =>
    each((point) => quantile(share, point.create_latency, activity.latency_bounds));
  const counts = { times, format: number, top: 2, steps: WHOLE };
  const rates = { times, format: (value: number) => `${number(value)}/s`, top: 1 };
  return (
    <div class="plots">
      <Plot
        title="Sandboxes"
        {...counts}
        series={[
          { name: "running", colour: "--good", shape: "area", values: each((p) => p.running) },
          { name: "paused", colour: "--accent", values: each((p) => p.paused) },
        ]}
      />
      <Plot
        title="Creation rate"
        {...rates}
        series={[
          { name: "created", colour: "--accent", shape: "area", values: rate((p) => p.created) },
        ]}
      />
      <Plot
        title="Creation latency"
        times={times}
        format={duration}
        top={0.01}
        series={[
          { name: "median", colour: "--accent", shape: "dots", values: latency(0.5) },
          { name: "p99", colour: "--violet", shape: "dots", values: latency(0.99) },
        ]}
      />
      <Plot
        title="Memory"
        times={times}
        format={bytes}
        top={MIB}
        steps={POWERS_OF_TWO}
        series={[
          { name: "asked for", colour: "--violet", values: each((p) => p.memory_limit) },
          { name: "used", colour: "--accent", shape: "area", values: each((p) => p.memory) },
        ]}
      />
      {cache ? (
        <Plot
          key="cache"
          title="Layer cache"
          {...rates}
          series={[
            { name: "hits", colour: "--good", shape: "area", values: rate((p) => p.cache_hits) },
            { name: "misses", colour: "--warn", values: rate((p) => p.cache_misses) },
          ]}
        />
      ) : (
        <Plot
          key="cpu"
          title="CPU"
          times={times}
          format={number}
          top={1}
          series={[
            {
              name: "cores in use",
              colour: "--accent",
              shape: "area",
              values: each((p) => p.cpu_use),
            },
          ]}
        />
      )}
      <Plot
        title={`Failures in ${activity.step} s, by fault`}
        {...counts}
        series={[
          { name: "caller", colour: "--muted", values: each((p) => p.failures.caller) },
          { name: "workload", colour: "--warn", values: each((p) => p.failures.workload) },
          {
            name: "platform",
            colour: "--platform",
            shape: "area",
            values: each((p) => p.failures.platform),
          },
        ]}
      />
    </div>
  );
}
