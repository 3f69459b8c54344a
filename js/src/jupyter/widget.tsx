// The anywidget entry point: it adapts the model and mounts components that know nothing of Jupyter.
import { render } from "preact";
import { App } from "../App";
import { KernelSession, type Model } from "./kernel-session";

export default () => {
  let session: KernelSession;
  return {
    initialize({ model }: { model: Model }) {
      session = new KernelSession(model);
      return () => session.close();
    },
    render({ el }: { el: HTMLElement }) {
      // Keeps the notebook's shortcuts from taking the keys that are pressed in the widget.
      el.dataset.lmSuppressShortcuts = "true";
      render(<App session={session} />, el);
      return () => render(null, el);
    },
  };
};
