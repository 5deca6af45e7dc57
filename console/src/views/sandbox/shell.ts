import { ApiError, asApiError, getLines, newOpId, request, UNREACHABLE } from "../../api/client";
import { Outbox } from "../../api/outbox";
import type { Encoding } from "../../api/types";
import { bytesOf } from "../../text/bytes";
import { stateOf } from "./state";

const COMMAND = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];
// It leaves no history among the sandbox's changed files.
const ENV = { TERM: "xterm-256color", HISTFILE: "/dev/null" };
// Ends one whose browser crashed.
const LIFETIME_SECONDS = 8 * 3600;
const SIGKILL = 9;
const RETRY_MS = 1000;
const TRIES_TO_SEND = 10;

export interface Size {
  rows: number;
  cols: number;
}

type Line =
  { type: "output"; offset: number; data: string; data_encoding: Encoding } | { type: "result" };

const rest = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));
const mayPass = (error: unknown) =>
  [UNREACHABLE, "unavailable", "overloaded"].includes(asApiError(error).code);

/** A shell on a terminal in a sandbox. It lasts through a restart of the server. */
export class Shell {
  private readonly id = newOpId();
  private readonly left = new AbortController();
  private readonly started: Promise<unknown>;
  private readonly keys: Outbox<string>;
  private readonly sizes: Outbox<Size>;
  private ended = false;

  constructor(
    private readonly sandbox: string,
    /** Its own copy, since signing out ends the shell. */
    private readonly secret: string | null,
    pty: Size,
    failed: (error: unknown) => void,
  ) {
    const json = {
      op_id: this.id,
      command: COMMAND,
      env: ENV,
      pty,
      stdin_open: true,
      timeout: LIFETIME_SECONDS,
    };
    this.started = request("POST", ["sandboxes", sandbox, "processes"], { json });
    this.keys = new Outbox((texts) => this.send(texts.join("")), failed);
    this.sizes = new Outbox(async (sizes) => {
      await this.started;
      if ((await stateOf(sandbox)) === "running")
        await request("POST", this.path("resize"), { json: sizes.at(-1) });
    }, failed);
  }

  type(text: string): void {
    if (!this.ended) this.keys.add(text);
  }

  resize({ rows, cols }: Size): void {
    if (!this.ended) this.sizes.add({ rows, cols });
  }

  /** Returns when the shell has ended. A flood waits for `show`, and so does the process. */
  async follow(show: (bytes: Uint8Array) => Promise<void>): Promise<void> {
    const { signal } = this.left;
    await this.started;
    let offset = 0;
    while (!this.ended && !signal.aborted) {
      try {
        if ((await stateOf(this.sandbox, signal)) === "paused") {
          await rest();
          continue;
        }
        for await (const line of getLines<Line>(this.path("output"), signal, {
          stdout_offset: offset,
        })) {
          this.ended = line.type === "result";
          if (line.type !== "output") continue;
          const bytes = bytesOf(line.data, line.data_encoding);
          offset = line.offset + bytes.length;
          await show(bytes);
        }
      } catch (error) {
        if (signal.aborted) return;
        if (!mayPass(error)) throw error;
        await rest();
      }
    }
  }

  /** Kills it and all that it started. A paused sandbox is not resumed for that, but waited for. */
  async close(): Promise<void> {
    this.left.abort();
    await this.started.catch(() => {
      this.ended = true;
    });
    while (!this.ended) {
      try {
        const { secret } = this;
        const { state } = await request<{ state: string }>("GET", ["sandboxes", this.sandbox], {
          secret,
        });
        if (state === "running") await this.kill();
        if (state !== "paused") return;
      } catch (error) {
        if (!mayPass(error)) return;
      }
      await rest();
    }
  }

  /** One request, which a closing page can still send. */
  async kill(): Promise<void> {
    if (this.ended) return;
    await request("POST", this.path("signal"), {
      json: { signal: SIGKILL },
      keepalive: true,
      secret: this.secret,
    });
    this.ended = true;
  }

  private path(last: string): string[] {
    return ["sandboxes", this.sandbox, "processes", this.id, last];
  }

  private async send(text: string): Promise<void> {
    await this.started;
    const options = { bytes: bytesOf(text), query: { op_id: newOpId() }, signal: this.left.signal };
    for (let tries = 1; ; tries++) {
      try {
        return await request("POST", this.path("input"), options);
      } catch (error) {
        if (error instanceof ApiError && error.code === "process_ended") return;
        if (!mayPass(error) || tries === TRIES_TO_SEND) throw error;
        await rest();
      }
    }
  }
}
