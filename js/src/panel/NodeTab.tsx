import type { Errors } from "../graph/errors";
import { nodeStates, type Scene, withInner } from "../scene";
import type { Checkpoint, NodeState } from "../types";

interface Props {
  scene: Scene;
  errors: Errors;
  node?: string;
  onNode(name: string): void;
}

const FATES = {
  kept: "",
  removed: "This attempt removes it.",
  input: "This attempt turns it into an input that holds its recorded value.",
  added: "",
  changed: "",
};

function fate({ comparison }: Scene, state: NodeState): string {
  if (!comparison) return FATES[state];
  const [before, after] = [comparison.before.number, comparison.after.number];
  return {
    kept: "",
    removed: `Only checkpoint ${before} has it.`,
    input: `In checkpoint ${after} it is an input.`,
    added: `Only checkpoint ${after} has it.`,
    changed: `It differs between checkpoints ${before} and ${after}.`,
  }[state];
}

const callOf = ({ code }: Checkpoint, name: string) =>
  code.find((line) => line.node === name)?.text.trim();

export function NodeTab({ scene, errors, node: name, onNode }: Props) {
  const { failure } = scene.checkpoint;
  const nodes = withInner(scene.checkpoint.nodes);
  const node = nodes.find((node) => node.name === name);
  if (!node) {
    return (
      <p class="gm-empty">
        {name
          ? `${name} is not in this graph.`
          : "Click a node to see what it is. Shift-click selects more."}
      </p>
    );
  }

  const links = (names: string[]) =>
    names.length > 0 &&
    [...new Set(names)].map((other) => (
      <button key={other} type="button" class="gm-link" onClick={() => onNode(other)}>
        {other}
      </button>
    ));
  const users = nodes.filter(({ operands }) => operands.includes(node.name));
  const state = nodeStates(scene).get(node.name) ?? "kept";
  const before = scene.comparison?.before;
  const [call, oldCall] = [
    callOf(scene.checkpoint, node.name),
    before && callOf(before, node.name),
  ];
  const oldSpec = before && withInner(before.nodes).find((old) => old.name === name)?.spec;
  const error = errors.get(node.name);
  const at = error?.where && error.where !== "[]" ? ` at ${error.where}` : "";
  const facts = {
    Name: node.name,
    Value: node.spec,
    Expected: error?.expected && `${error.expected}${at}`,
    Actual: error?.actual && `${error.actual}${at}`,
    Difference: error?.expected && (error.error ? `${error.error} at most, relative` : "none"),
    "Value was": oldSpec !== node.spec && oldSpec,
    Strides: node.stride,
    Statistics: node.statistics,
    Module: node.module,
    Call: call,
    "Call was": oldCall !== call && oldCall,
    Source: node.source,
    Operands: links(node.operands),
    Users: links(users.map((user) => user.name)),
  };
  const remarks = [
    node.parameter && "A weight or buffer.",
    node.output && "The graph returns it.",
    failure.suspects.includes(node.name) && "The failure points at it.",
    fate(scene, state),
  ];
  return (
    <div class="gm-facts">
      <strong>{node.operator}</strong>
      <small>{remarks.filter(Boolean).join(" ")}</small>
      <dl>
        {Object.entries(facts).map(
          ([term, value]) =>
            value && (
              <div key={term}>
                <dt>{term}</dt>
                <dd>{value}</dd>
              </div>
            ),
        )}
      </dl>
    </div>
  );
}
