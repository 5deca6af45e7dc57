import { type Query, queryText } from "../route";
import { Store } from "../store";
import { session, signOut } from "./session";
import type { Failure, Fault } from "./types";

export class ApiError extends Error implements Failure {
  constructor(
    readonly code: string,
    readonly fault: Fault,
    message: string,
    readonly request_id = "",
  ) {
    super(message);
  }

  static from({ code, fault, message, request_id }: Failure): ApiError {
    return new ApiError(code, fault, message, request_id);
  }
}

export const UNREACHABLE = "unreachable";
export const reachable = new Store(true);

function unreachable(message = "the server does not answer"): ApiError {
  reachable.set(false);
  return new ApiError(UNREACHABLE, "platform", message);
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError("console", "platform", String(error));
}

export interface Options {
  query?: Query;
  json?: unknown;
  bytes?: Uint8Array<ArrayBuffer>;
  signal?: AbortSignal;
  /** The request outlives the page. */
  keepalive?: boolean;
  /** In place of the session's. */
  secret?: string | null;
}

/** The parts of a path beneath /v1. They are escaped, so no name can lead to another route. */
export type Path = string[];

function urlOf(path: Path, query: Query = {}): string {
  // Browsers resolve these even when they are escaped.
  const dots = path.find((part) => part === "." || part === "..");
  if (dots) throw new ApiError("invalid_argument", "caller", `a browser cannot ask for "${dots}"`);
  return `/v1/${path.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

/** Tells a broken connection from a request that its caller gave up. */
async function overNetwork<T>(work: Promise<T>): Promise<T> {
  try {
    return await work;
  } catch (error) {
    throw (error as Error).name === "AbortError" ? error : unreachable();
  }
}

async function send(method: string, path: Path, options: Options): Promise<Response> {
  const secret = options.secret ?? session.value.secret;
  const response = await overNetwork(
    fetch(urlOf(path, options.query), {
      method,
      headers: { Authorization: `Bearer ${secret}` },
      body: options.json === undefined ? options.bytes : JSON.stringify(options.json),
      signal: options.signal,
      keepalive: options.keepalive,
      cache: "no-store",
      credentials: "omit",
      redirect: "error",
    }),
  );
  if (response.ok) {
    reachable.set(true);
    return response;
  }
  const failure: Failure | undefined = (await response.json().catch(() => null))?.error;
  if (!failure?.code) throw unreachable(`a proxy answered with status ${response.status}`);
  reachable.set(true);
  if (response.status === 401 && secret === session.value.secret) {
    signOut("The key has expired, or was revoked.");
  }
  throw ApiError.from(failure);
}

export async function request<T>(method: string, path: Path, options: Options = {}): Promise<T> {
  const text = await overNetwork((await send(method, path, options)).text());
  return text ? JSON.parse(text) : (undefined as T);
}

export function get<T>(path: Path, signal?: AbortSignal, query?: Query): Promise<T> {
  return request("GET", path, { signal, query });
}

export async function getBlob(path: Path, signal: AbortSignal, query?: Query): Promise<Blob> {
  return overNetwork((await send("GET", path, { signal, query })).blob());
}

/** Yields a stream's lines, of which the last is the result, or throws. */
export async function* getLines<T extends { type: string }>(
  path: Path,
  signal?: AbortSignal,
  query?: Query,
): AsyncGenerator<T> {
  const { body } = await send("GET", path, { signal, query });
  if (!body) throw unreachable();
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let begun = "";
  let whole = false;
  for (;;) {
    const { done, value } = await overNetwork(reader.read());
    if (done) break;
    const texts = value.split("\n");
    texts[0] = begun + texts[0];
    begun = texts.pop() ?? "";
    for (const text of texts.filter(Boolean)) {
      const line = JSON.parse(text);
      if (line.type === "error") throw ApiError.from(line.error);
      whole = line.type === "result";
      yield line;
    }
  }
  if (!whole) throw unreachable();
}

/** crypto.randomUUID is missing on plain HTTP. */
export function newOpId(): string {
  const words = crypto.getRandomValues(new Uint32Array(3));
  return `console-${Array.from(words, (word) => word.toString(16).padStart(8, "0")).join("")}`;
}
