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

// xterm.js styles itself in two ways that the content security policy forbids.
const XTERM_PATCHES = [
  [
    /[\w.]+\.createElement\("style"\)/g,
    'Object.assign($&,{nonce:document.querySelector("link[nonce]").nonce})',
  ],
  [/(_addStyle\((\w+),(\w+)\)\{)\2\.setAttribute\("style",`.*?`\)/g, "$1$2.style.cssText+=$3"],
];

const patchXterm = {
  name: "patch-xterm",
  setup(bundler) {
    bundler.onLoad({ filter: /xterm\.mjs$/ }, async ({ path }) => {
      let contents = await readFile(path, "utf8");
      for (const [pattern, replacement] of XTERM_PATCHES) {
        if (contents.search(pattern) < 0) throw new Error(`xterm.js no longer has ${pattern}`);
        contents = contents.replace(pattern, replacement);
      }
      return { contents };
    });
  },
};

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
  plugins: [patchXterm],
  logLevel: "warning",
});
for (const name of ["index.html", "icon.svg"]) {
  await copyFile(join(here, "src", name), join(out, name));
}
