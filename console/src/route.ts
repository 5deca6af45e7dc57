import { Store } from "./store";

export type Query = Record<string, string | number | boolean | null | undefined>;

/** What follows "#/" in the address. */
export interface Route {
  parts: string[];
  query: Record<string, string | undefined>;
}

/** With its "?", and without the empty values. */
export function queryText(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

export function link(parts: string[], query: Query = {}): string {
  return `#/${parts.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

function decoded(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current(): Route {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return {
    parts: path.split("/").filter(Boolean).map(decoded),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

export const route = new Store(current());
addEventListener("hashchange", () => route.set(current()));

/** The present view, with these parts of its query changed. */
export function linkWith(changes: Query): string {
  return link(route.value.parts, { ...route.value.query, ...changes });
}
