import { get, request } from "../../api/client";
import { usePoll } from "../../api/poll";
import { mayAdminister, mayOperate } from "../../api/session";
import type { Key, Project, Quota } from "../../api/types";
import { bytes, MIB, number } from "../../text/format";
import { Action, Field } from "../../ui/action";
import { Heading, Meter, Panel } from "../../ui/layout";
import { Loaded } from "../../ui/states";
import { type Column, Table } from "../../ui/table";
import { Text } from "../../ui/text";
import { Keys } from "./keys";

const LIMITS = [
  { name: "sandboxes", label: "Sandboxes", step: "1" },
  { name: "cpus", label: "CPUs", step: "any" },
  { name: "memory_mb", label: "Memory, in MiB", step: "1" },
  { name: "creates_per_second", label: "Creates a second", step: "any" },
] as const;

function QuotaFields({ quota }: { quota?: Quota }) {
  return LIMITS.map(({ name, label, step }) => (
    <Field label={label}>
      <input
        name={name}
        type="number"
        min="0"
        step={step}
        placeholder="no limit"
        defaultValue={String(quota?.[name] ?? "")}
      />
    </Field>
  ));
}

function quotaIn(form: FormData) {
  return Object.fromEntries(
    LIMITS.map(({ name }) => [name, form.get(name) ? Number(form.get(name)) : null]),
  );
}

function SetQuota({ project }: { project: Project }) {
  return (
    <Action
      label="Set quota"
      ask={{ title: `Quota of ${project.name}`, verb: "Save" }}
      run={(form) => request("PUT", ["projects", project.name, "quota"], { json: quotaIn(form) })}
    >
      <QuotaFields quota={project.quota} />
    </Action>
  );
}

function NewProject({ me }: { me: Key }) {
  return (
    <Action
      label="New project"
      ask={{ title: "New project", verb: "Create" }}
      run={(form) =>
        request("POST", ["projects"], { json: { name: form.get("name"), quota: quotaIn(form) } })
      }
    >
      <Field label="Name">
        <input name="name" required defaultValue={mayOperate(me) ? "" : `${me.project}/`} />
      </Field>
      <QuotaFields />
    </Action>
  );
}

function columns(me: Key): (Column<Project> | false)[] {
  const meter =
    (limit: keyof Project["usage"], format: (value: number) => string) => (project: Project) => (
      <Meter used={project.usage[limit]} limit={project.quota[limit] ?? null} format={format} />
    );
  return [
    { name: "Project", kind: "wide", cell: ({ name }) => <Text value={name} /> },
    { name: "Sandboxes", cell: meter("sandboxes", number) },
    { name: "CPUs", cell: meter("cpus", number) },
    { name: "Memory", cell: meter("memory_mb", (mb) => bytes(mb * MIB)) },
    {
      name: "Creates a second",
      cell: ({ quota }) => quota.creates_per_second ?? <span class="muted">no limit</span>,
    },
    mayAdminister(me) && {
      name: "",
      cell: (project) =>
        (project.name !== me.project || mayOperate(me)) && <SetQuota project={project} />,
    },
  ];
}

export function Projects({ me }: { me: Key }) {
  const polled = usePoll("projects", 5000, (signal) =>
    get<{ projects: Project[] }>(["projects"], signal),
  );
  return (
    <>
      <Heading title="Projects" />
      <Panel title="Quotas and their use" tools={mayAdminister(me) && <NewProject me={me} />}>
        <Loaded from={polled}>
          {({ projects }) => (
            <Table rows={projects} columns={columns(me)} keyOf={({ name }) => name} empty="" />
          )}
        </Loaded>
      </Panel>
      {mayAdminister(me) && (
        <Keys me={me} projects={polled.data?.projects.map(({ name }) => name) ?? [me.project]} />
      )}
    </>
  );
}
