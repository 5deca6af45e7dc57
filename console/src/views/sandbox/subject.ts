import type { Entry } from "../../api/types";
import { bytes, commandLine, count } from "../../text/format";

function subjectText({ op, request, content }: Entry): string {
  const field = (name: string) => commandLine(request[name]);
  if (request.too_large_to_keep) return "(too large to keep)";
  switch (op) {
    case "create":
      return field("image") + (request.forked_from ? `, forked from ${field("forked_from")}` : "");
    case "stop":
      return field("state") + (request.reason ? `: ${field("reason")}` : "");
    case "pause":
      return `by ${field("by")}`;
    case "signal":
      return `${field("signal")} to ${field("process")}`;
    case "resize":
      return `${field("process")} to ${field("cols")}×${field("rows")}`;
    case "move":
      return `${field("path")} to ${field("target")}`;
    case "press":
      return count(Number(request.size), "event");
    case "console_write":
      return bytes(Number(request.size));
    case "fork":
      return (
        count(Number(request.count), "copy", "copies") + (request.memory ? " with memory" : "")
      );
    case "set_network":
      return field("network") || "none";
    default:
      if (content && request.path) return `${field("path")} (${bytes(content.size)})`;
      return ["command", "path", "process", "shell", "name"].map(field).find(Boolean) ?? "";
  }
}

/** What tells an operation from another of its kind. A secret's name stands between two NULs. */
export function subjectOf(entry: Entry): string {
  const parts = subjectText(entry).split("\0");
  return parts.map((part, place) => (place % 2 ? `<secret ${part}>` : part)).join("");
}
