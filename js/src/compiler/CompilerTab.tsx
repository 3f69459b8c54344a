import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Prose } from "../explain/Findings";
import { Cause } from "../result/Cause";
import { YourCode } from "../result/YourCode";
import type { Session } from "../session";
import type { ControlProps } from "../steering";
import type { Explanation, Listing } from "../types";
import { type Marked, merged, sideBySide, unmarked } from "./changes";

const SIGNS = { same: "", removed: "−", added: "+" };

/** Follows the graph down through the compiler. A selected node is marked in every listing. */
export function CompilerTab(props: ControlProps) {
  const { session } = props;
  const { explanation, best } = session.snapshot;
  return (
    <div class="gm-result gm-compiler">
      {explanation ? (
        <>
          <p>
            <Prose text={explanation.cause} />
          </p>
          {best && <YourCode session={session} best={best} />}
          <Listings session={session} explanation={explanation} />
        </>
      ) : (
        <Cause {...props} />
      )}
    </div>
  );
}

function Listings({ session, explanation }: { session: Session; explanation: Explanation }) {
  const { listings, culprit } = explanation;
  const { aten, around, code, without, hasAfter } = useMemo(() => {
    const lines = (role: Listing["role"]) => listings.find((l) => l.role === role)?.lines ?? [];
    const [before, after, off] = [lines("before"), lines("after"), lines("generated_without")];
    const both = off.length > 0 && lines("generated").length > 0;
    const [code, without] = both
      ? sideBySide(lines("generated"), off)
      : [unmarked(lines("generated")), unmarked(off)];
    const around = after.length ? merged(before, after) : unmarked(before);
    return { aten: unmarked(lines("aten")), around, code, without, hasAfter: after.length > 0 };
  }, [listings]);
  if (!listings.length) return <small>This failure never reaches Inductor.</small>;
  const step = <Prose text={culprit} />;
  return (
    <>
      <Lines session={session} name="ATen graph" lines={aten}>
        The ATen graph
      </Lines>
      <Lines session={session} name="Around the culprit" lines={around}>
        {hasAfter ? "Before (−) and after (+) " : "The graph that was given to "}
        {step}
      </Lines>
      <div class="gm-generated">
        <Lines session={session} name="Generated code" lines={code}>
          The generated code
        </Lines>
        <Lines session={session} name="With the culprit off" lines={without}>
          The code without {step}
        </Lines>
      </div>
    </>
  );
}

interface LinesProps {
  session: Session;
  name: string;
  lines: Marked[];
  children: ComponentChildren;
}

function Lines({ session, name, lines, children }: LinesProps) {
  const selected = session.selection.nodes;
  const pane = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    // scrollIntoView would scroll the notebook as well.
    const wanted = selected.length ? "[aria-current=true]" : "[data-diagnostic=true]";
    const line = pane.current?.querySelector<HTMLElement>(wanted);
    if (line && pane.current) pane.current.scrollTop = line.offsetTop - 60;
  }, [selected.join(), lines]);
  if (!lines.length) return null;
  return (
    <section aria-label={name}>
      <strong>{children}</strong>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div class="gm-compiler-lines" tabIndex={0} ref={pane}>
        {lines.map(({ text, nodes, error, change }, at) => (
          <div
            key={at}
            class="gm-line"
            data-change={change}
            data-sign={error ? "!" : SIGNS[change]}
            data-diagnostic={!!error}
            aria-current={nodes.some((node) => selected.includes(node))}
          >
            {text}
            {error && <em>error: {error}</em>}
          </div>
        ))}
      </div>
    </section>
  );
}
