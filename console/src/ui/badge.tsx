import type { ComponentChildren } from "preact";
import type { Fault } from "../api/types";
import { reward } from "../text/format";

/** Red is kept for the platform's faults. What an agent did wrong is "warn". */
export type Tone = "good" | "warn" | "platform" | "info" | "plain";

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const STATES: Record<string, Tone> = {
  running: "good",
  ready: "good",
  paused: "info",
  draining: "info",
  away: "platform",
  lost: "platform",
};

/** Of a sandbox or a node. */
export function State({ of }: { of: string }) {
  return <Badge tone={STATES[of] ?? "plain"}>{of}</Badge>;
}

export const FAULT_TONES: Record<Fault, Tone> = {
  platform: "platform",
  workload: "warn",
  caller: "plain",
};

export function FaultBadge({ of }: { of: Fault }) {
  return <Badge tone={FAULT_TONES[of]}>{of} fault</Badge>;
}

export function Reward({ of }: { of: { status: string; reward: number | null } }) {
  if (of.reward !== null) return <b class="reward">{reward(of.reward)}</b>;
  return <Badge tone="warn">{of.status === "graded" ? "no single reward" : of.status}</Badge>;
}
