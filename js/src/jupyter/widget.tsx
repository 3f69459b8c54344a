// The anywidget entry point: it adapts the model and mounts components that know nothing of Jupyter.
import { render } from "preact";
import { App } from "../App";
import { KernelSession, type Model } from "./kernel-session";
import { keepReceiving, redrawIfNotFound } from "./late-start";
import { keepSummaryCurrent } from "./saved-summary";

// An exported page loads this same bundle.
export { replay } from "../replay/page";

export default () => {
  let session: KernelSession;
  let stopWatching: () => void;
  return {
    async initialize({ model }: { model: Model }) {
      // Some hosts give no access to their models, so this recovery is skipped there.
      await keepReceiving(model).catch(() => {});
      session = new KernelSession(model);
      stopWatching = redrawIfNotFound(model);
      const updateSummary = () =>
        keepSummaryCurrent(model, model.get("_summary_class"), model.get("_summary_output"));
      model.on("change:_summary_output", updateSummary);
      updateSummary();
      return () => {
        stopWatching();
        session.close();
      };
    },
    render({ el, model }: { el: HTMLElement; model: Model }) {
      stopWatching();
      // Keeps the notebook's shortcuts from taking the keys that are pressed in the widget.
      el.dataset.lmSuppressShortcuts = "true";
      // The summary is for readers with no kernel. It stays visible if the widget has no data.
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
