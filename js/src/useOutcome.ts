import { useState } from "preact/hooks";

/** The sentence that says how the last action went, and a way to make a click handler of one. */
export function useOutcome() {
  const [outcome, setOutcome] = useState("");
  const reporting = (action: () => Promise<string>) => async () => {
    setOutcome("Working on it…");
    setOutcome(await action().catch((error: Error) => `That did not work: ${error.message}`));
  };
  return { outcome, reporting };
}
