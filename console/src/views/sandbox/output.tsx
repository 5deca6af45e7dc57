import { useMemo, useState } from "preact/hooks";
import type { Encoding } from "../../api/types";
import { bytesOf, textOf } from "../../text/bytes";
import { bytes } from "../../text/format";
import { Action } from "../../ui/action";
import { Text } from "../../ui/text";

// Of each end. A browser takes seconds to lay out megabytes.
const FOLDED = { lines: 6, characters: 600 };
const UNFOLDED = { lines: 2000, characters: 100_000 };

/** The text whole, or its head and its tail. The end of a `clipped` one is not the real tail. */
function endsOf(text: string, most: typeof FOLDED, clipped: boolean): string[] {
  const head = text.slice(0, most.characters).split("\n", most.lines).join("\n");
  if (clipped) return [head, ""];
  const tail = text.slice(-most.characters).split("\n").slice(-most.lines).join("\n");
  const worthCutting = text.length - head.length - tail.length > 80;
  return worthCutting ? [head, tail] : [text];
}

function save(name: string, content: Uint8Array<ArrayBuffer>): void {
  // Never a type that a browser would render: a blob has the console's origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: `${name}.txt` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

interface Props {
  name: string;
  data: string;
  encoding?: Encoding;
  /** The bytes that were written, of which `data` may be a part. */
  total?: number;
  /** Given while the journal has more than `data`. */
  fetchWhole?: () => Promise<void>;
  /** Without a frame and a name. */
  bare?: boolean;
}

/** A stream, file or command of any size. */
export function Output({ name, data, encoding, total = 0, fetchWhole, bare }: Props) {
  const [open, setOpen] = useState(false);
  const size = useMemo(() => bytesOf(data, encoding).length, [data, encoding]);
  const partial = size < total;
  const clipped = partial && fetchWhole !== undefined;
  const { body, cut } = useMemo(() => {
    const text = textOf(data, encoding).replaceAll("\r\n", "\n").replace(/\n$/, "");
    const [head = "", tail] = endsOf(text, open ? UNFOLDED : FOLDED, clipped);
    return {
      cut: tail !== undefined,
      body: (
        <pre tabIndex={open ? 0 : undefined}>
          <Text block value={head} />
          {tail !== undefined && <span class="gap">⋯</span>}
          {tail !== undefined && <Text block value={tail} />}
        </pre>
      ),
    };
  }, [data, encoding, open, clipped]);
  if (!data && total === 0 && !bare) return null;

  async function unfold() {
    if (clipped) await fetchWhole?.();
    setOpen(true);
  }

  const foldable = cut || open;
  return (
    <div class={`output ${bare ? "bare" : name}`}>
      {!bare && <span class="stream">{name}</span>}
      {data && body}
      {(foldable || partial) && (
        <div class="more">
          {foldable && (
            <Action
              quiet
              label={open ? "Show less" : "Show more"}
              run={open ? async () => setOpen(false) : unfold}
            />
          )}
          {open && (
            <button type="button" onClick={() => save(name, bytesOf(data, encoding))}>
              Save
            </button>
          )}
          <span class="muted">
            {bytes(Math.max(size, total))}
            {partial &&
              !fetchWhole &&
              `, of which the journal kept ${size > 0 ? bytes(size) : "none"}`}
            {open && cut && ". The middle is too long to show, and is in the saved file."}
          </span>
        </div>
      )}
    </div>
  );
}
