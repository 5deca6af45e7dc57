import { useState } from "preact/hooks";
import { get, request } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Key } from "../../api/types";
import { Action, Dialog, Field } from "../../ui/action";
import { Badge } from "../../ui/badge";
import { Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/table";
import { Code, Text, Time } from "../../ui/text";

const DAY_SECONDS = 86_400;

const idOf = ({ project, name }: Key) => `${project} ${name}`;

function NewKey({ me, projects }: { me: Key; projects: string[] }) {
  const [secret, setSecret] = useState<string>();
  const forget = () => setSecret(undefined);

  async function create(form: FormData) {
    const { days, ...fields } = Object.fromEntries(form);
    const json = { ...fields, expires_in: days ? Number(days) * DAY_SECONDS : null };
    setSecret((await request<{ key: string }>("POST", ["keys"], { json })).key);
  }

  return (
    <>
      <Action label="New key" ask={{ title: "New key", verb: "Create" }} run={create}>
        <Field label="Name">
          <input name="name" required autocomplete="off" />
        </Field>
        <Field label="Project">
          <select name="project">
            {[me.project, ...projects.filter((name) => name !== me.project)].map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </Field>
        <Field label="Role">
          <select name="role">
            <option value="user">user: runs sandboxes</option>
            <option value="viewer">viewer: only looks</option>
            <option value="admin">admin: also manages keys and projects</option>
          </select>
        </Field>
        <Field label="Days until it expires">
          <input
            name="days"
            type="number"
            min="0"
            step="any"
            placeholder={me.expires_at ? "with your own key" : "never"}
          />
        </Field>
      </Action>
      {secret && (
        <Dialog title="Copy the key now" onClose={forget}>
          <p>The server keeps only a hash, so it cannot be shown again.</p>
          <input
            class="secret"
            aria-label="The new key"
            readOnly
            value={secret}
            onFocus={(event) => event.currentTarget.select()}
          />
          <div class="actions">
            <button type="button" class="primary" onClick={forget}>
              Done
            </button>
          </div>
        </Dialog>
      )}
    </>
  );
}

function Revoke({ me, target }: { me: Key; target: Key }) {
  const { name, project } = target;
  // That one is replaced through its file.
  if (name === "admin" && project === "default") return null;
  return (
    <Action
      label="Revoke"
      ask={{ title: "Revoke this key?", verb: "Revoke the key", danger: true }}
      run={() => request("DELETE", ["keys", name], { query: { project } })}
    >
      <p>
        Whatever uses <Code value={name} /> of <Code value={project} /> stops working. Its sandboxes
        go on.
        {idOf(target) === idOf(me) && <b> You are signed in with this key.</b>}
      </p>
    </Action>
  );
}

function Expiry({ at }: { at: number | null }) {
  if (at === null) return <span class="muted">never</span>;
  return at < Date.now() / 1000 ? <Badge tone="warn">expired</Badge> : <Time at={at} />;
}

export function Keys({ me, projects }: { me: Key; projects: string[] }) {
  const polled = usePoll("keys", 10_000, (signal) => get<{ keys: Key[] }>(["keys"], signal));
  const columns: Column<Key>[] = [
    { name: "Key", kind: "wide", cell: ({ name }) => <Text value={name} /> },
    { name: "Project", cell: ({ project }) => <Text value={project} /> },
    { name: "Role", cell: ({ role }) => <Badge tone="plain">{role}</Badge> },
    { name: "Created", cell: ({ created_at }) => <Time at={created_at} /> },
    { name: "Expires", cell: ({ expires_at }) => <Expiry at={expires_at} /> },
    { name: "", cell: (key) => <Revoke me={me} target={key} /> },
  ];
  return (
    <Panel title="Keys" tools={<NewKey me={me} projects={projects} />}>
      <Loaded from={polled}>
        {({ keys }) => <Table rows={keys} columns={columns} keyOf={idOf} empty="No keys." />}
      </Loaded>
    </Panel>
  );
}
