// Graphviz runs here, off the page's thread. It is a bundle of its own, loaded on first use.
import { instance } from "@viz-js/viz";

const graphviz = instance();

self.onmessage = async ({ data: dot, ports: [reply] }: MessageEvent<string>) => {
  try {
    reply.postMessage({ json: (await graphviz).renderString(dot, { format: "json0" }) });
  } catch (error) {
    reply.postMessage({ error: String(error) });
  }
};
