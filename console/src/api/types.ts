// The parts of src/api/native/openapi.json that the console reads.

export type Role = "viewer" | "user" | "admin";
export type Fault = "platform" | "workload" | "caller";
export type Encoding = "utf8" | "base64";
export type Strings = Record<string, string>;

export interface Failure {
  code: string;
  message: string;
  fault: Fault;
  request_id: string;
}

export interface Key {
  name: string;
  project: string;
  role: Role;
  created_at: number;
  expires_at: number | null;
}

export interface Sandbox {
  id: string;
  node: string;
  state: string;
  reason: string;
  image: string;
  image_digest: string;
  layers: string[];
  backend: string;
  accelerator: string;
  cpus: number;
  memory_mb: number;
  disk_mb: number;
  max_tasks: number;
  network: string[];
  qos: string;
  pause_after: number | null;
  stop_after: number | null;
  deadline_at: number | null;
  job: string;
  worker: boolean;
  labels: Strings;
  env: Strings;
  cwd: string;
  user: string;
  secret_names: string[];
  created_at: number;
  paused_by: string | null;
  ended_at: number | null;
  verdict: { status: string; reward: number | null; at: number } | null;
}

export interface Stats {
  cpu_limit: number;
  cpu_time: number;
  cpu_use: number;
  memory_limit: number;
  memory: number;
  swap: number;
  disk_limit: number;
  disk: number;
  tasks: number;
}

export interface Job {
  name: string;
  running: number;
  paused: number;
  ended: number;
  lease: { ttl: number; expires_in: number; lapsed: boolean } | null;
}

export interface RewardValue {
  reward: number;
  count: number;
}

export interface Rewards {
  graded: number;
  ungraded: number;
  mean: number | null;
  min: number | null;
  max: number | null;
  statuses: Record<string, number>;
  values: RewardValue[];
  absent: string[];
}

export interface CommandResult {
  outcome: string;
  exit_code: number | null;
  signal: number | null;
  stdout: string;
  stdout_encoding: Encoding;
  stdout_total: number;
  stderr: string;
  stderr_encoding: Encoding;
  stderr_total: number;
  truncated: boolean;
  duration: number;
  stalled: number;
}

export interface Verdict {
  status: string;
  reward: number | null;
  rewards: Record<string, number>;
  detail: string;
  result: CommandResult | null;
  findings: { kind: string; path: string; detail: string }[];
}

export interface Entry {
  seq: number;
  op: string;
  op_id: string;
  started_at: number;
  ended_at: number | null;
  status: "done" | "failed" | "pending" | "unknown";
  request: Record<string, unknown>;
  content: { size: number; data: string | null; data_encoding?: Encoding } | null;
  result: Record<string, unknown> | null;
  error: Failure | null;
  clipped?: boolean;
}

export interface Change {
  path: string;
  change: "added" | "modified" | "removed";
  type: string;
  size: number;
}

export interface SecurityEvent {
  kind: string;
  target: string;
  detail: string;
  count: number;
  first_at: number;
  last_at: number;
}

export interface Point {
  time: number;
  running: number;
  paused: number;
  memory_limit: number;
  memory: number;
  cpu_use: number;
  created: number;
  create_latency: number[];
  cache_hits: number | null;
  cache_misses: number | null;
  failures: Record<Fault, number>;
}

export interface PlatformFault extends Failure {
  time: number;
  sandbox: string | null;
  node: string | null;
}

export interface Activity {
  step: number;
  now: number;
  latency_bounds: number[];
  points: Point[];
  faults: PlatformFault[];
  /** Nodes that did not answer the gateway. Their share is missing from the points. */
  absent: string[];
}

export interface Node {
  name: string;
  address: string;
  state: string;
  version: string;
  backends: string[];
  labels: Strings;
  cpus: number;
  memory_mb: number;
  max_sandboxes: number;
  sandboxes: number;
  load: number;
}

export interface Image {
  name: string;
  digest: string;
  size: number;
  layers: { digest: string; size: number }[];
  env: Strings;
  added_env: Strings;
  workdir: string;
  user: string;
  entrypoint: string[];
  cmd: string[];
  created_at: number;
}

export type Quota = Record<
  "sandboxes" | "cpus" | "memory_mb" | "creates_per_second",
  number | null
>;

export interface Project {
  name: string;
  parent: string | null;
  quota: Quota;
  usage: { sandboxes: number; cpus: number; memory_mb: number };
}

export type InputEvent =
  { key: string; down: boolean } | { button: string; down: boolean } | { x: number; y: number };
