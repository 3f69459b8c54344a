// Bundles the front end into the Python package, with the licences of everything in it.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const outdir = "../graphmin_widget/view/static";
const shared = { bundle: true, minify: true, metafile: true, target: "es2022", outdir };
const builds = await Promise.all([
  build({ ...shared, format: "esm", entryPoints: { widget: "src/jupyter/widget.tsx" } }),
  build({ ...shared, target: "chrome112", entryPoints: { widget: "src/styles/index.css" } }),
  build({
    ...shared,
    format: "iife",
    define: { "import.meta.url": "self.location.href" },
    entryPoints: { graphviz: "src/graph/graphviz.worker.ts" },
  }),
]);

const packages = new Set(
  builds
    .flatMap(({ metafile }) => Object.keys(metafile.inputs))
    .flatMap((path) => path.match(/^node_modules\/((?:@[^/]+\/)?[^/]+)/)?.[1] ?? []),
);
const section = (name, path) => `==== ${name} ====\n\n${readFileSync(path, "utf8").trim()}\n`;

// Viz.js ships no licence file, for itself or for the C libraries that it compiles in.
packages.delete("@viz-js/viz");
const sections = [
  ...readdirSync("licenses")
    .sort()
    .map((file) => section(file.replace(".txt", ""), `licenses/${file}`)),
  ...[...packages].sort().map((name) => section(name, `node_modules/${name}/LICENSE`)),
];
writeFileSync(`${outdir}/LICENSES.txt`, sections.join("\n"));
