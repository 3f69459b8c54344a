// The anywidget entry point: it adapts the model and mounts components that know nothing of Jupyter.
import { render } from "preact";
import { App } from "../App";
import { KernelSession, type Model } from "./kernel-session";

// An exported page loads this same bundle.
export { replay } from "../replay/page";

export default () => {
  let session: KernelSession;
  return {
    initialize({ model }: { model: Model }) {
      session = new KernelSession(model);
      return () => session.close();
    },
    render({ el, model }: { el: HTMLElement; model: Model }) {
      // Keeps the notebook's shortcuts from taking the keys that are pressed in the widget.
      el.dataset.lmSuppressShortcuts = "true";
      // The summary is for readers with no kernel. It stays in sight if the widget has nothing.
      const summary = `.${model.get("_summary_class")}`;
      render(
        <App session={session}>
          <style>{`${summary}, .jp-OutputArea-child:has(${summary}) { display: none }`}</style>
        </App>,
        el,
      );
      return () => render(null, el);
    },
  };
};
