import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError } from "../../api/client";
import { session } from "../../api/session";
import type { Sandbox } from "../../api/types";
import { Empty, Problem } from "../../ui/states";
import { openEmulator } from "./emulator";
import { Shell } from "./shell";
import { isLive } from "./state";

function Session({ box, onClose }: { box: Sandbox; onClose: () => void }) {
  const holder = useRef<HTMLDivElement>(null);
  const closer = useRef<HTMLButtonElement>(null);
  const state = useRef(box.state);
  state.current = box.state;
  const [ended, setEnded] = useState(false);
  const [error, setError] = useState<ApiError>();

  useLayoutEffect(() => {
    const failed = (thrown: unknown) => setError(asApiError(thrown));
    const { terminal, show, close } = openEmulator(holder.current as HTMLElement, () =>
      closer.current?.focus(),
    );
    const shell = new Shell(
      box.id,
      session.value.secret,
      { rows: terminal.rows, cols: terminal.cols },
      failed,
    );
    terminal.onData((text) => shell.type(text));
    terminal.onKey(() => setError(undefined));
    terminal.onResize((size) => shell.resize(size));
    shell
      .follow(show)
      .catch(failed)
      .finally(() => setEnded(true));
    const onPageHide = () => state.current === "running" && shell.kill().catch(failed);
    addEventListener("pagehide", onPageHide);
    return () => {
      close();
      shell.close().finally(() => removeEventListener("pagehide", onPageHide));
    };
  }, []);

  let status = "Ctrl+] takes the keyboard out of the terminal.";
  if (box.state === "paused") status = "The sandbox is paused. Typing resumes it.";
  if (ended) status = "The shell has ended.";
  return (
    <>
      <div class="toolbar">
        <button type="button" ref={closer} onClick={onClose}>
          Close the terminal
        </button>
        <span class="muted" role="status">
          {status}
        </span>
      </div>
      {error && <Problem error={error} />}
      <div class="emulator">
        <div ref={holder} />
      </div>
    </>
  );
}

/** Opens only at a click: any page can send a signed-in tab to this address. */
export function Terminal({ box, hidden }: { box: Sandbox; hidden: boolean }) {
  const [open, setOpen] = useState(false);
  if (open) {
    return (
      <div hidden={hidden}>
        <Session box={box} onClose={() => setOpen(false)} />
      </div>
    );
  }
  if (hidden) return null;
  if (!isLive(box)) return <Empty>The sandbox has ended.</Empty>;
  return (
    <Empty>
      <p>
        A shell as the sandbox's user. What you do changes the sandbox, and what you type goes into
        its journal. The shell ends when you leave this sandbox.
      </p>
      <button type="button" class="primary" onClick={() => setOpen(true)}>
        {box.state === "paused" ? "Resume and open a terminal" : "Open a terminal"}
      </button>
    </Empty>
  );
}
