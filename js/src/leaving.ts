// Gets text and files out of the page: through the clipboard, or as a download.
import type { Session } from "./session";

// VS Code's webview reads a download's URL some time after the click.
const KEEP_URL_MS = 60_000;

export function download(name: string, type: string, content: BlobPart) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content], { type }));
  link.download = name;
  link.hidden = true;
  document.body.append(link);
  link.click();
  link.remove();
  setTimeout(() => URL.revokeObjectURL(link.href), KEEP_URL_MS);
}

export async function copy(text: string) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page on plain http has no `navigator.clipboard`.
    const fill = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
      event.stopPropagation();
    };
    window.addEventListener("copy", fill, true);
    const worked = document.execCommand("copy");
    window.removeEventListener("copy", fill, true);
    if (!worked) throw new Error("the browser blocked the clipboard.");
  }
}

const INPUTS = "repro_inputs.pt";
export const needsInputs = (text: string) => text.includes(INPUTS);

/** Says how to get the second file, if the text needs one. */
export function aboutInputs(session: Session, text: string): string {
  if (!needsInputs(text)) return "";
  const where = session.scriptWithInputs ? "Download gives both files" : "a replay does not hold";
  return ` The script reads ${INPUTS}${session.scriptWithInputs ? "." : ", which"} ${where}.`;
}

/** These two return what to tell the user. */
export async function copyScript(session: Session): Promise<string> {
  const script = await session.script();
  await copy(script);
  return `Copied.${aboutInputs(session, script)}`;
}

export async function downloadScript(session: Session): Promise<string> {
  const script = await session.script();
  if (needsInputs(script) && session.scriptWithInputs) {
    download("repro.zip", "application/zip", await session.scriptWithInputs());
    return `Downloaded repro.zip, which holds repro.py and ${INPUTS}.`;
  }
  download("repro.py", "text/x-python", script);
  return `Downloaded.${aboutInputs(session, script)}`;
}
