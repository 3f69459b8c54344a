import type { ComponentChildren } from "preact";
import type { Program } from "../types";
import { count } from "../words";

// Differences are drawn on a log scale, from below float32's rounding up to 1.
const DECADES = 8;

const heightOf = (error: number) => Math.max(0.08, 1 + Math.log10(error) / DECADES);

/** A bar for each compiled call of a watched program, as high as its difference from eager mode. */
export function CallStrip(program: Program & { children?: ComponentChildren }) {
  const { calls, errors, callsPerError, failedCall, when } = program;
  const failed = Math.floor((failedCall - 1) / callsPerError);
  const describe = (error: number | null, at: number) => {
    const [first, last] = [at * callsPerError + 1, Math.min((at + 1) * callsPerError, calls)];
    const which = first === last ? `Call ${first}` : `Calls ${first} to ${last}`;
    if (error === null) return `${which}: not compared`;
    return `${which}: ${error ? `relative difference ${error}` : "the same as eager mode"}`;
  };
  return (
    <section class="gm-calls" aria-label="Calls">
      {program.children}
      <small title="Each bar is a call's largest difference from eager mode, on a log scale">
        {count(calls, "call")}, against eager
      </small>
      <div class="gm-call-bars">
        {errors.map((error, at) => (
          <span
            key={at}
            title={describe(error, at)}
            data-call={at * callsPerError + 1}
            data-failed={at === failed}
            data-compared={error !== null}
          >
            <i style={{ height: `${100 * heightOf(error ?? 0)}%` }} />
          </span>
        ))}
      </div>
      {failedCall > 0 && (
        <small>
          <b>▼ {when ? when[0].toUpperCase() + when.slice(1) : `Call ${failedCall}`}</b>
        </small>
      )}
    </section>
  );
}
