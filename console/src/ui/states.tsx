import type { ComponentChildren } from "preact";
import { UNREACHABLE } from "../api/client";
import type { Polled } from "../api/poll";
import type { Failure } from "../api/types";
import { FAULT_TONES, FaultBadge } from "./badge";
import { Code, Text } from "./text";

export function Empty({ children }: { children: ComponentChildren }) {
  return <div class="empty">{children}</div>;
}

export function Problem({ error }: { error: Failure }) {
  return (
    <div class={`notice ${FAULT_TONES[error.fault]}`} role="alert">
      {error.fault !== "caller" && <FaultBadge of={error.fault} />}
      <Code value={error.code} />
      <Text value={error.message} />
      {error.fault === "platform" && error.request_id && (
        <span class="muted">
          request <Code value={error.request_id} />
        </span>
      )}
    </div>
  );
}

interface Props<T> {
  from: Polled<T>;
  children: (data: T) => ComponentChildren;
}

/** Shows the data, or why there is none yet. */
export function Loaded<T>({ from: { data, error }, children }: Props<T>) {
  if (data === undefined) {
    if (error) return <Problem error={error} />;
    return (
      <div class="empty loading" role="status">
        Loading…
      </div>
    );
  }
  // The frame's banner already says that the server is gone.
  return (
    <>
      {error && error.code !== UNREACHABLE && <Problem error={error} />}
      {children(data)}
    </>
  );
}
