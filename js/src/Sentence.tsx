import type { Scene } from "./scene";
import type { Session } from "./session";

// A node can have the name of a word that the sentences use themselves.
const OWN_WORDS = new Set(
  "a all and any as at call calls dtype half in input inputs is it not of only or output outputs random read return size that the to value values what where with".split(
    " ",
  ),
);

/** Splits a sentence so that the odd parts are the names of nodes. */
export function splitAtNames(text: string, names: ReadonlySet<string>): string[] {
  const parts = [""];
  const words = text.split(/([\w.]*\w)/);
  words.forEach((word, at) => {
    const isInBrackets = words[at - 1]?.endsWith("(") && words[at + 1]?.startsWith(")");
    // In `linear (x_3)`, the first word is the operator.
    const isOperator = words[at + 1] === " (" && names.has(words[at + 2]);
    if (names.has(word) && !isOperator && (isInBrackets || !OWN_WORDS.has(word))) {
      parts.push(word, "");
    } else parts[parts.length - 1] += word;
  });
  return parts;
}

/** A sentence about an edit, in which each node's name selects its box. */
export function Sentence(props: { text: string; scene: Scene; session: Session }) {
  const names = new Set(props.scene.checkpoint.nodes.map(({ name }) => name));
  return (
    <>
      {splitAtNames(props.text, names).map((part, at) =>
        at % 2 ? <NodeLink key={at} name={part} session={props.session} /> : part,
      )}
    </>
  );
}

export function NodeLink({ name, session }: { name: string; session: Session }) {
  return (
    <button
      type="button"
      class="gm-name"
      title="Show its box"
      onClick={() => session.select({ nodes: [name] })}
    >
      {name}
    </button>
  );
}
