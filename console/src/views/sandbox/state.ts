import { get } from "../../api/client";
import type { Sandbox } from "../../api/types";

export const isLive = ({ state }: Sandbox) => state === "running" || state === "paused";

/** Asked just before a request that would resume a paused sandbox, and that no user has made. */
export async function stateOf(id: string, signal?: AbortSignal): Promise<string> {
  return (await get<Sandbox>(["sandboxes", id], signal)).state;
}
