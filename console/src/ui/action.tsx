import type { ComponentChildren } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError } from "../api/client";
import { refresh } from "../api/poll";
import { Problem } from "./states";

interface DialogProps {
  title: string;
  onClose: () => void;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    // Closing it gives the focus back.
    return () => dialog?.close();
  }, []);
  return (
    <dialog ref={element} aria-labelledby={id} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      {children}
    </dialog>
  );
}

export function Field({ label, children }: { label: string; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is its child
    <label class="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface Props {
  label: string;
  run: (form: FormData) => Promise<unknown>;
  disabled?: boolean;
  /** It changes nothing on the server, so the views need not ask again. */
  quiet?: boolean;
  /** With these, it first shows `children` in a dialog, and waits for the button `verb`. */
  ask?: { title: string; verb: string; danger?: boolean };
  children?: ComponentChildren;
}

/** A button whose work takes time and can fail. */
export function Action({ label, run, disabled, quiet, ask, children }: Props) {
  const [open, setOpen] = useState(false);
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<ApiError>();

  function close() {
    setOpen(false);
    setError(undefined);
  }

  async function submit(form?: HTMLFormElement) {
    setBusy(true);
    try {
      await run(new FormData(form));
      close();
    } catch (thrown) {
      setError(asApiError(thrown));
      setOpen(true);
    }
    setBusy(false);
    if (!quiet) refresh();
  }

  return (
    <>
      <button
        type="button"
        disabled={disabled}
        aria-busy={busy}
        onClick={() => (ask ? setOpen(true) : busy || submit())}
      >
        {label}
      </button>
      {open && (
        <Dialog title={ask?.title ?? `${label} failed`} onClose={close}>
          <form
            onSubmit={(event) => {
              event.preventDefault();
              submit(event.currentTarget);
            }}
          >
            {children}
            {error && <Problem error={error} />}
            <div class="actions">
              <button type="button" onClick={close}>
                {busy ? "Close" : "Cancel"}
              </button>
              <button type="submit" class={ask?.danger ? "danger" : "primary"} disabled={busy}>
                {ask?.verb ?? "Try again"}
              </button>
            </div>
          </form>
        </Dialog>
      )}
    </>
  );
}
