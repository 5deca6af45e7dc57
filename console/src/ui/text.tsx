import type { Strings } from "../api/types";
import { link } from "../route";
import { clock, day } from "../text/format";
import { splitHidden } from "../text/visible";

// Binary data would otherwise become an element for every few bytes.
const MOST_PARTS = 1000;

/** Shows text that somebody else wrote. All of it goes through here. */
export function Text({ value, block = false }: { value: string; block?: boolean }) {
  const parts = splitHidden(value, block);
  const rest = parts.splice(MOST_PARTS).join("");
  return (
    <bdi dir="ltr">
      {parts.map((part, place) =>
        place % 2 ? (
          <span class={part.startsWith("\\x1b[") ? "escape colour" : "escape"}>{part}</span>
        ) : (
          part
        ),
      )}
      {rest}
    </bdi>
  );
}

export function Code({ value }: { value: string }) {
  return (
    <code>
      <Text value={value} />
    </code>
  );
}

export function Time({ at }: { at: number }) {
  const whole = `${day(at)} ${clock(at)}`;
  return <time title={whole}>{day(at) === day(Date.now() / 1000) ? clock(at) : whole}</time>;
}

export function SandboxLink({ id }: { id: string }) {
  return (
    <a class="id" href={link(["sandboxes", id])} title={id}>
      {id.slice(0, 15)}
    </a>
  );
}

export function NameLink({ view, name }: { view: "jobs" | "images"; name: string }) {
  return name ? (
    <a href={link([view, name])}>
      <Text value={name} />
    </a>
  ) : null;
}

/** With `linkTo`, each is a link. */
export function Labels({ of, linkTo }: { of: Strings; linkTo?: (label: string) => string }) {
  const labels = Object.entries(of).map(([name, value]) => `${name}=${value}`);
  return (
    <span class="labels">
      {labels.map((label) => (
        <a class="label" href={linkTo?.(label)}>
          <Text value={label} />
        </a>
      ))}
    </span>
  );
}

export function Variables({ of }: { of: Strings }) {
  const lines = Object.entries(of).map(([name, value]) => (
    <div>
      <Code value={`${name}=${value}`} />
    </div>
  ));
  return lines.length > 0 ? lines : <span class="muted">none</span>;
}
