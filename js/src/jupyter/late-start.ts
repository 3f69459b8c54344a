// Jupyter gives a widget two seconds to start, in two places. After a reload on a busy machine it
// can miss either limit, and neither place recovers by itself.

interface WidgetModel {
  comm?: { on_msg?(handler: (message: unknown) => void): void };
}

interface Output {
  data: Record<string, { model_id?: string } | undefined>;
  toJSON(): object;
}

interface Cell {
  outputs?: { length: number; get(index: number): Output; set(index: number, json: object): void };
}

export interface Managed {
  widget_manager?: {
    get_model?(id: string): Promise<WidgetModel> | undefined;
    context?: { model?: { cells?: Iterable<Cell> } };
  };
  get(name: "_widget_id"): string;
}

const VIEW = "application/vnd.jupyter.widget-view+json";
const NOT_FOUND = "Error displaying widget: model not found";
const LOOK_MS = 500;

/**
 * anywidget holds the kernel's messages until our code has loaded, and drops all of them for good
 * if that was late. This sends them straight to the handler in ipywidgets that it would call.
 */
export async function keepReceiving(model: Managed) {
  const widget = await model.widget_manager?.get_model?.(model.get("_widget_id"));
  if (!widget) return;
  const handle = Object.getPrototypeOf(Object.getPrototypeOf(widget))?._handle_comm_msg;
  if (handle) widget.comm?.on_msg?.(handle.bind(widget));
}

/**
 * ipywidgets polls for an output's model, and does not look again after its last wait. A model that
 * arrives in that wait is reported as not found. Returns the function that stops watching for that.
 */
export function redrawIfNotFound(model: Managed) {
  const timer = setInterval(() => {
    const shown = [...document.querySelectorAll(".jp-OutputArea-output")];
    if (!shown.some((output) => output.firstChild?.nodeValue === NOT_FOUND)) return;
    clearInterval(timer);
    redraw(model);
  }, LOOK_MS);
  return () => clearInterval(timer);
}

function redraw(model: Managed) {
  for (const { output, replace } of outputsOf(model)) {
    if (output.data[VIEW]?.model_id === model.get("_widget_id")) replace(output.toJSON());
  }
}

/** Every output in the notebook, in the hosts that give access to them. */
export function* outputsOf(model: Managed) {
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let index = 0; outputs && index < outputs.length; index++) {
      yield { output: outputs.get(index), replace: (json: object) => outputs.set(index, json) };
    }
  }
}
