import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Store } from "../store";
import { type ApiError, asApiError, reachable } from "./client";

const RETRY_MS = 2000;
const GIVE_UP_MS = 30_000;
// A slow answer is followed by a longer rest, so that a struggling server is asked less.
const REST_FACTOR = 10;
const LONGEST_REST_MS = 15_000;
// These do not pass, and each sandbox_lost counts as another of the platform's faults.
const FINAL = ["sandbox_lost", "result_expired"];

const refreshes = new Store(0);

/** Makes every view ask again now. */
export function refresh(): void {
  refreshes.set(refreshes.value + 1);
}

reachable.listen((back) => back && refresh());

/** `data` stays through a later `error`. With neither, it is loading. */
export interface Polled<T> {
  data?: T;
  error?: ApiError;
}

type Load<T> = (signal: AbortSignal, last?: T) => Promise<T>;

/** One request at a time, and none while the tab is hidden. Returns the function that ends it. */
function poll<T>(load: Load<T>, everyMs: () => number | null, show: (state: Polled<T>) => void) {
  let data: T | undefined;
  let running: AbortController | undefined;
  let timer: number | undefined;
  let due = false;
  let ended = false;

  async function run() {
    clearTimeout(timer);
    due = true;
    if (running || document.hidden) return;
    due = false;
    const attempt = new AbortController();
    running = attempt;
    const began = performance.now();
    const limit = setTimeout(() => attempt.abort(new DOMException("", "TimeoutError")), GIVE_UP_MS);
    let error: ApiError | undefined;
    try {
      data = await load(attempt.signal, data);
    } catch (thrown) {
      error = asApiError(thrown);
    }
    clearTimeout(limit);
    running = undefined;
    if (ended) return;
    show({ data, error });
    if (error && FINAL.includes(error.code)) return;
    const rest = Math.min((performance.now() - began) * REST_FACTOR, LONGEST_REST_MS);
    const wait = error?.fault === "platform" ? RETRY_MS : everyMs();
    if (due) timer = setTimeout(run);
    else if (wait !== null) timer = setTimeout(run, Math.max(wait, rest));
  }

  const runIfDue = () => due && run();
  document.addEventListener("visibilitychange", runIfDue);
  const unlisten = refreshes.listen(run);
  run();
  return () => {
    ended = true;
    clearTimeout(timer);
    running?.abort();
    unlisten();
    document.removeEventListener("visibilitychange", runIfDue);
  };
}

/** Loads `subject`, and again every `everyMs` unless that is null. A new subject starts afresh. */
export function usePoll<T>(subject: string, everyMs: number | null, load: Load<T>): Polled<T> {
  const [state, setState] = useState<Polled<T> & { subject?: string }>({});
  const latest = useRef({ load, everyMs });
  latest.current = { load, everyMs };
  useLayoutEffect(
    () =>
      poll<T>(
        (signal, last) => latest.current.load(signal, last),
        () => latest.current.everyMs,
        (polled) => setState({ ...polled, subject }),
      ),
    [subject],
  );
  return state.subject === subject ? state : {};
}
