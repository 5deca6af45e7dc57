import { useState } from "preact/hooks";
import { get } from "../api/client";
import { usePoll } from "../api/poll";
import type { Image } from "../api/types";
import { link } from "../route";
import { bytes, commandLine, number, shortDigest } from "../text/format";
import { Facts, Filter, Heading, Panel } from "../ui/layout";
import { Loaded } from "../ui/states";
import { type Column, Table } from "../ui/table";
import { Code, NameLink, Time, Variables } from "../ui/text";

const COLUMNS: Column<Image>[] = [
  { name: "Image", kind: "wide", cell: ({ name }) => <NameLink view="images" name={name} /> },
  { name: "Digest", cell: ({ digest }) => <Code value={shortDigest(digest)} /> },
  { name: "Layers", kind: "number", cell: ({ layers }) => number(layers.length) },
  { name: "Size", kind: "number", cell: ({ size }) => bytes(size) },
  { name: "Created", cell: ({ created_at }) => <Time at={created_at} /> },
];

const NO_IMAGES = (
  <>
    No images yet. Add one with <code>dsec image import FILE NAME</code>
  </>
);

export function Images() {
  const [filter, setFilter] = useState("");
  // A listing reads the store, which may be far away and hold thousands.
  const polled = usePoll("images", 30_000, (signal) =>
    get<{ images: Image[] }>(["images"], signal),
  );
  return (
    <>
      <Heading title="Images">
        <Filter label="Filter by name" onChange={setFilter} />
      </Heading>
      <div class="panel">
        <Loaded from={polled}>
          {({ images }) => (
            <Table
              rows={images.filter(({ name }) => name.includes(filter))}
              columns={COLUMNS}
              keyOf={({ name }) => name}
              empty={images.length > 0 ? "No image matches." : NO_IMAGES}
            />
          )}
        </Loaded>
      </div>
    </>
  );
}

function Layers({ image }: { image: Image }) {
  return (
    <Table
      rows={image.layers.map((layer, place) => ({ ...layer, place }))}
      columns={[
        { name: "#", kind: "number", cell: ({ place }) => place + 1 },
        { name: "Digest", kind: "wide", cell: ({ digest }) => <Code value={digest} /> },
        { name: "Size", kind: "number", cell: ({ size }) => bytes(size) },
      ]}
      keyOf={({ place }) => String(place)}
      empty="It has no layers."
    />
  );
}

export function ImageView({ name }: { name: string }) {
  const polled = usePoll(name, null, (signal) => get<Image>(["images", name], signal));
  const code = (text: string) => text && <Code value={text} />;
  return (
    <>
      <Heading title={name} above={<a href={link(["images"])}>Images</a>} />
      <Loaded from={polled}>
        {(image) => (
          <>
            <Panel title="Layers, lowest first">
              <Layers image={image} />
            </Panel>
            <Panel title="Settings">
              <Facts
                of={{
                  Digest: code(image.digest),
                  Size: bytes(image.size),
                  Created: <Time at={image.created_at} />,
                  "Working directory": code(image.workdir),
                  User: code(image.user),
                  Entrypoint: code(commandLine(image.entrypoint)),
                  Command: code(commandLine(image.cmd)),
                  Environment: <Variables of={image.env} />,
                  "Added as a layer": Object.keys(image.added_env).length > 0 && (
                    <Variables of={image.added_env} />
                  ),
                }}
              />
            </Panel>
          </>
        )}
      </Loaded>
    </>
  );
}
