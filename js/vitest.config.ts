import { defineConfig } from "vitest/config";

// Vitest would give tests/styles.test.ts empty stylesheets.
export default defineConfig({ test: { css: true } });
