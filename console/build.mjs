// Usage: node build.mjs OUT_DIR. Writes the four files that the server embeds.
import { copyFile, mkdir, readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const BUNDLED = ["preact", "uplot", "@xterm/xterm", "@xterm/addon-fit"];
const here = dirname(fileURLToPath(import.meta.url));

async function notice(name) {
  const folder = join(here, "node_modules", name);
  const { version } = JSON.parse(await readFile(join(folder, "package.json"), "utf8"));
  return `${name} ${version}\n\n${(await readFile(join(folder, "LICENSE"), "utf8")).trim()}`;
}

if (process.argv.length !== 3) {
  console.error("Usage: node build.mjs OUT_DIR");
  process.exit(2);
}
const out = resolve(process.argv[2]);
const notices = (await Promise.all(BUNDLED.map(notice))).join("\n\n\n");

await mkdir(out, { recursive: true });
await build({
  absWorkingDir: here,
  entryPoints: { console: "src/main.tsx" },
  outdir: out,
  bundle: true,
  minify: true,
  format: "iife",
  target: "es2022",
  footer: { js: `/*! This file includes the following libraries.\n\n${notices}\n*/` },
  logLevel: "warning",
});
for (const name of ["index.html", "icon.svg"]) {
  await copyFile(join(here, "src", name), join(out, name));
}
