import { nodeStates, type Scene, withInner } from "../scene";

interface Props {
  scene: Scene;
  node?: string;
  onNode(name: string): void;
}

const FATES = {
  kept: "",
  removed: "This attempt removes it.",
  input: "This attempt turns it into an input that holds its recorded value.",
};

export function NodeTab({ scene, node: name, onNode }: Props) {
  const { code, failure } = scene.checkpoint;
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
  const facts = {
    Name: node.name,
    Value: node.spec,
    Strides: node.stride,
    Statistics: node.statistics,
    Module: node.module,
    Call: code.find((line) => line.node === node.name)?.text.trim(),
    Source: node.source,
    Operands: links(node.operands),
    Users: links(users.map((user) => user.name)),
  };
  const remarks = [
    node.parameter && "A weight or buffer.",
    node.output && "The graph returns it.",
    failure.suspects.includes(node.name) && "The error names it.",
    FATES[nodeStates(scene).get(node.name) ?? "kept"],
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
