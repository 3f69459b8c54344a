/// <reference types="vite/client" />
import { expect, test } from "vitest";

const sheets = import.meta.glob<string>("../src/styles/*.css", {
  query: "?raw",
  import: "default",
  eager: true,
});

/** The class that each selector starts from. Its rule reaches every element with that class. */
function roots(css: string): string[] {
  const selectors = css.replace(/\/\*.*?\*\//gs, "").match(/[^{};]+(?=\{)/g) ?? [];
  return selectors
    .flatMap((list) => list.replace(/(?<=\.gm-[^,(]*)\([^()]*\)/g, "").split(","))
    .flatMap((selector) => selector.match(/\.gm-[\w-]+/)?.[0] ?? []);
}

test("no two stylesheets style the same class, except from inside one of their own", () => {
  const owners = new Map<string, Set<string>>();
  for (const [path, css] of Object.entries(sheets)) {
    for (const name of roots(css)) owners.set(name, (owners.get(name) ?? new Set()).add(path));
  }
  expect(owners.size).toBeGreaterThan(50);
  expect([...owners].filter(([, paths]) => paths.size > 1)).toEqual([]);
});
