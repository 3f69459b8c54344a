import type { Session } from "../session";

// Each widget is its own copy of this module, so the shared worker is stored on the page.
const page = globalThis as { graphminGraphviz?: Worker };
let source: Promise<string> | undefined;

/** Starts Graphviz, if this page has not yet. */
export async function startGraphviz(session: Session): Promise<Worker> {
  if (!page.graphminGraphviz) {
    source ??= session.graphvizSource();
    const script = new Blob([await source], { type: "text/javascript" });
    page.graphminGraphviz ??= new Worker(URL.createObjectURL(script));
  }
  return page.graphminGraphviz;
}

/** Lays out DOT source, and returns Graphviz's JSON. */
export async function runGraphviz(session: Session, dot: string): Promise<string> {
  const worker = await startGraphviz(session);
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve, reject) => {
    worker.onerror = () => {
      page.graphminGraphviz = undefined;
      reject(new Error("this page did not let Graphviz start"));
    };
    port1.onmessage = ({ data }) => {
      port1.close();
      if (data.error) reject(new Error(data.error));
      else resolve(data.json);
    };
    worker.postMessage(dot, [port2]);
  });
}
