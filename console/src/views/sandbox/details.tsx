import { get } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Sandbox, Stats } from "../../api/types";
import { bytes, duration, MIB, number } from "../../text/format";
import { Facts, Meter } from "../../ui/layout";
import { Problem } from "../../ui/states";
import { Code, Time, Variables } from "../../ui/text";
import { isLive } from "./state";

export function Details({ box }: { box: Sandbox }) {
  const live = isLive(box);
  const { data: stats, error } = usePoll(`live ${live}`, live ? 3000 : null, async (signal) =>
    live ? get<Stats>(["sandboxes", box.id, "stats"], signal) : undefined,
  );
  const use = (used: number | undefined, limit: number, format: (value: number) => string) =>
    used === undefined ? format(limit) : <Meter used={used} limit={limit} format={format} />;
  const code = (text: string) => text && <Code value={text} />;
  const idle = (seconds: number | null) => (seconds ? `after ${duration(seconds)}` : "never");
  return (
    <>
      {error && <Problem error={error} />}
      <Facts
        of={{
          CPUs: use(stats?.cpu_use, box.cpus, number),
          Memory: use(stats?.memory, box.memory_mb * MIB, bytes),
          Disk: use(stats?.disk, box.disk_mb * MIB, bytes),
          Tasks: use(stats?.tasks, box.max_tasks, number),
          "CPU time": stats && duration(stats.cpu_time),
          Backend: [box.backend, box.accelerator, box.qos].filter(Boolean).join(", "),
          Node: code(box.node),
          "Image digest": code(box.image_digest),
          Layers: code(box.layers.join(" ")),
          Network: code(box.network.join(" ")) || "none",
          "Pauses when idle": idle(box.pause_after),
          "Stops when idle": idle(box.stop_after),
          Deadline: box.deadline_at && <Time at={box.deadline_at} />,
          Worker: box.worker && "yes",
          "Working directory": code(box.cwd),
          User: code(box.user),
          Environment: <Variables of={box.env} />,
          Secrets: code(box.secret_names.join(" ")),
        }}
      />
    </>
  );
}
