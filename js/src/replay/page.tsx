// The entry point of an exported page. See graphmin_widget/view/page.py.
import { render } from "preact";
import { App } from "../App";
import type { Recording } from "../types";
import { ReplaySession } from "./replay-session";

export function replay(root: HTMLElement, recording: Recording, assets: Record<string, string>) {
  document.title = recording.snapshot.title || document.title;
  root.replaceChildren();
  render(
    <>
      <style>{assets["widget.css"]}</style>
      <App session={new ReplaySession(recording, assets["graphviz.js"])} />
      <footer>
        A replay made by graphmin-widget. It runs nothing and fetches nothing.{" "}
        {recording.hasValues
          ? "It holds tensor values."
          : "Tensor values were left out, and … marks where a number was."}
        {recording.isAnonymized &&
          " Names and paths were removed, apart from those in any code of its author's that the script needs."}
        <details>
          <summary>Licences of the code in this page</summary>
          <pre>{assets["LICENSES.txt"]}</pre>
        </details>
      </footer>
    </>,
    root,
  );
}
