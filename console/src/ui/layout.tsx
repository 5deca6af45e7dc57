import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { visible } from "../text/visible";
import { Text } from "./text";

interface HeadingProps {
  title: string;
  above?: ComponentChildren;
  beside?: ComponentChildren;
  children?: ComponentChildren;
}

/** A view's title, which is also the tab's, and its actions. */
export function Heading({ title, above, beside, children }: HeadingProps) {
  useEffect(() => {
    document.title = `${visible(title)} · dsec`;
  }, [title]);
  return (
    <div class="heading">
      {above && <div class="crumbs">{above}</div>}
      <h1>
        <Text value={title} />
      </h1>
      {beside}
      <div class="actions">{children}</div>
    </div>
  );
}

interface PanelProps {
  title: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Panel({ title, tools, children }: PanelProps) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="actions">{tools}</div>
      </header>
      {children}
    </section>
  );
}

type Pairs = Record<string, ComponentChildren>;

/** Names and values, as a list or as a row of tiles. Those with no value are left out. */
export function Facts({ of, tiles = false }: { of: Pairs; tiles?: boolean }) {
  const given = Object.entries(of).filter(([, value]) => value || value === 0);
  return (
    <dl class={tiles ? "tiles" : "facts"}>
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

interface MeterProps {
  used: number;
  limit: number | null;
  format: (value: number) => string;
}

export function Meter({ used, limit, format }: MeterProps) {
  const share = limit === null ? 0 : Math.min(limit > 0 ? used / limit : 1, 1);
  return (
    <span class="meter">
      <span class={`track ${share >= 0.9 ? "full" : ""}`} hidden={limit === null}>
        <span style={{ width: `${share * 100}%` }} />
      </span>
      {format(used)}
      <span class="muted">{limit === null ? "(no limit)" : `of ${format(limit)}`}</span>
    </span>
  );
}

export interface Choice {
  name: string;
  href: string;
  chosen: boolean;
}

/** Links of which one is the present view. */
export function Choices({ label, kind, of }: { label: string; kind: string; of: Choice[] }) {
  return (
    <nav class={kind} aria-label={label}>
      {of.map(({ name, href, chosen }) => (
        <a key={name} href={href} aria-current={chosen ? "page" : undefined}>
          {name}
        </a>
      ))}
    </nav>
  );
}

export function Filter({ label, onChange }: { label: string; onChange: (text: string) => void }) {
  return (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}
