import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError, asApiError, request } from "../api/client";
import { signIn } from "../api/session";
import { Field } from "../ui/action";
import { Heading } from "../ui/layout";
import { Problem } from "../ui/states";

export function SignIn({ notice }: { notice?: string }) {
  const input = useRef<HTMLInputElement>(null);
  const [error, setError] = useState<ApiError>();
  const [busy, setBusy] = useState(false);
  useLayoutEffect(() => input.current?.focus(), []);

  async function submit(event: Event) {
    event.preventDefault();
    const secret = input.current?.value.trim() ?? "";
    setBusy(true);
    try {
      if (!/^\w+$/.test(secret)) {
        throw new ApiError("invalid_argument", "caller", "a key is dsec_ and hexadecimal digits");
      }
      await request("GET", ["me"], { secret, signal: AbortSignal.timeout(30_000) });
      signIn(secret);
    } catch (thrown) {
      setError(asApiError(thrown));
      setBusy(false);
    }
  }

  return (
    <main class="sign-in">
      <form class="panel" onSubmit={submit}>
        <img src="/console/icon.svg" alt="" width="36" height="36" />
        <Heading title="Sign in" />
        {notice && !error && (
          <div class="notice warn" role="alert">
            {notice}
          </div>
        )}
        <Field label="API key">
          <input ref={input} type="password" placeholder="dsec_…" autocomplete="off" required />
        </Field>
        {error && <Problem error={error} />}
        <button type="submit" class="primary" disabled={busy}>
          Sign in
        </button>
        <p class="muted">
          The key stays in this tab, and is forgotten when you close it. A server's first key is in{" "}
          <code>admin.key</code>, in its data directory.
        </p>
      </form>
    </main>
  );
}
