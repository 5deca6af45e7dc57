import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError, getBlob, newOpId, request } from "../../api/client";
import { Outbox } from "../../api/outbox";
import { usePoll } from "../../api/poll";
import type { InputEvent, Sandbox } from "../../api/types";
import { Action } from "../../ui/action";
import { Empty, Loaded, Problem } from "../../ui/states";
import { isLeaveKey } from "./emulator";
import { chord, strokeOf } from "./keyboard";
import { isLive, stateOf } from "./state";

const BUTTONS = ["left", "middle", "right"];
const WHEEL_REST_MS = 100;

const click = (button: string): InputEvent[] => [true, false].map((down) => ({ button, down }));

/** The pixel of the machine's screen that is under the pointer. */
function pixelOf(event: MouseEvent, canvas: HTMLCanvasElement): InputEvent {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const within = (share: number, size: number) =>
    Math.max(0, Math.min(Math.floor(share * size), size - 1));
  return {
    x: within((event.clientX - left) / width, canvas.width),
    y: within((event.clientY - top) / height, canvas.height),
  };
}

interface PictureProps {
  picture: ImageBitmap;
  send: (events: InputEvent[]) => void;
  onLeave: () => void;
}

function Picture({ picture, send, onLeave }: PictureProps) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const pressedAt = useRef<InputEvent>(null);
  const wheeledAt = useRef(0);
  useLayoutEffect(() => {
    canvas.current?.getContext("2d")?.drawImage(picture, 0, 0);
    return () => picture.close();
  }, [picture]);
  useLayoutEffect(() => canvas.current?.focus(), []);

  return (
    <div class="screen">
      <canvas
        ref={canvas}
        width={picture.width}
        height={picture.height}
        tabIndex={0}
        aria-label="The machine's screen"
        onKeyDown={(event) => {
          event.preventDefault();
          if (isLeaveKey(event)) onLeave();
          else send(strokeOf(event));
        }}
        onContextMenu={(event) => event.preventDefault()}
        onMouseDown={(event) => {
          pressedAt.current = pixelOf(event, event.currentTarget);
        }}
        onMouseUp={(event) => {
          const [from, button] = [pressedAt.current, BUTTONS[event.button]];
          pressedAt.current = null;
          if (!from || !button) return;
          send([
            from,
            { button, down: true },
            pixelOf(event, event.currentTarget),
            { button, down: false },
          ]);
        }}
        onWheel={(event) => {
          if (document.activeElement !== event.currentTarget) return;
          event.preventDefault();
          if (event.deltaY === 0 || event.timeStamp - wheeledAt.current < WHEEL_REST_MS) return;
          wheeledAt.current = event.timeStamp;
          send([
            pixelOf(event, event.currentTarget),
            ...click(event.deltaY > 0 ? "wheel-down" : "wheel-up"),
          ]);
        }}
      />
    </div>
  );
}

/** Null once the sandbox has been paused, or has ended. */
async function pictureOf(id: string, signal: AbortSignal): Promise<ImageBitmap | null> {
  try {
    const path = ["sandboxes", id, "screenshot"];
    return await createImageBitmap(await getBlob(path, signal, { keep_paused: true }));
  } catch (thrown) {
    if ((await stateOf(id, signal)) === "running") throw thrown;
    return null;
  }
}

function Watch({ id, onClose }: { id: string; onClose: () => void }) {
  const closer = useRef<HTMLButtonElement>(null);
  const [error, setError] = useState<ApiError>();
  const outbox = useMemo(
    () =>
      new Outbox<InputEvent>(
        async (events) => {
          await request("POST", ["sandboxes", id, "press"], { json: { op_id: newOpId(), events } });
          setError(undefined);
        },
        (thrown) => setError(asApiError(thrown)),
      ),
    [id],
  );
  const polled = usePoll(id, 400, (signal) => pictureOf(id, signal));
  useEffect(() => {
    if (polled.data === null) onClose();
  }, [polled.data]);
  const send = (events: InputEvent[]) => outbox.add(...events);

  return (
    <>
      <div class="toolbar">
        <button type="button" ref={closer} onClick={onClose}>
          Close the screen
        </button>
        <Action
          label="Ctrl+Alt+Del"
          ask={{ title: "Send Ctrl+Alt+Del?", verb: "Send", danger: true }}
          run={() => send(chord(["ctrl", "alt", "delete"]))}
        >
          <p>Many systems restart at these keys.</p>
        </Action>
        <span class="muted">
          Keys and clicks go to the machine. Ctrl+] takes the keyboard out of it.
        </span>
      </div>
      {error && <Problem error={error} />}
      <Loaded from={polled}>
        {(picture) =>
          picture && (
            <Picture picture={picture} send={send} onLeave={() => closer.current?.focus()} />
          )
        }
      </Loaded>
    </>
  );
}

export function Screen({ box }: { box: Sandbox }) {
  const [open, setOpen] = useState(false);
  if (!isLive(box)) return <Empty>The sandbox has ended.</Empty>;
  if (open) return <Watch id={box.id} onClose={() => setOpen(false)} />;
  const paused = box.state === "paused";
  return (
    <Empty>
      <p>
        Watching counts as use, so the sandbox is not idle meanwhile. It ends if the sandbox is
        paused.
      </p>
      <Action
        label={paused ? "Resume and show the screen" : "Show the screen"}
        run={async () => {
          if (paused) await request("POST", ["sandboxes", box.id, "resume"]);
          setOpen(true);
        }}
      />
    </Empty>
  );
}
