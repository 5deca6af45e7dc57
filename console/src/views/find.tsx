import { useEffect, useRef } from "preact/hooks";
import { link } from "../route";

function linkFor(text: string): string {
  if (/^n[0-9a-f]{30}$/.test(text)) return link(["sandboxes", text]);
  return text.includes("=") ? link(["sandboxes"], { label: text }) : link(["jobs", text]);
}

/** Goes to a sandbox, a job or a label. The key "/" leads here. */
export function Find() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    function onKey(event: KeyboardEvent) {
      const typing = (event.target as Element).closest("input, textarea, select");
      if (event.key !== "/" || typing || event.defaultPrevented) return;
      event.preventDefault();
      input.current?.focus();
    }
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);

  return (
    <form
      class="find"
      onSubmit={(event) => {
        event.preventDefault();
        const text = input.current?.value.trim();
        if (text) location.hash = linkFor(text);
        event.currentTarget.reset();
      }}
    >
      <input
        ref={input}
        type="search"
        aria-label="Go to"
        placeholder="Sandbox id, job or label=value"
      />
      <kbd>/</kbd>
    </form>
  );
}
