import { useState } from "preact/hooks";
import { withInner } from "../scene";
import type { GraphNode } from "../types";

interface Props {
  nodes: GraphNode[];
  selected?: string;
  onSelect(name: string): void;
}

export function Find({ nodes, selected, onSelect }: Props) {
  const [query, setQuery] = useState("");
  const search = (text: string) => {
    const wanted = text.trim().toLowerCase();
    if (!wanted) return [];
    return withInner(nodes).filter(({ name, operator, module }) =>
      `${name} ${operator} ${module}`.toLowerCase().includes(wanted),
    );
  };
  const matches = search(query);
  const at = matches.findIndex(({ name }) => name === selected);

  return (
    <span class="gm-find">
      {query && (
        <small>{at < 0 ? `${matches.length} found` : `${at + 1} of ${matches.length}`}</small>
      )}
      <input
        type="search"
        aria-label="Find"
        placeholder="Find"
        title="Find by operator, name or module. Enter goes to the next."
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
        onKeyDown={({ key, currentTarget }) => {
          const found = key === "Enter" ? search(currentTarget.value) : [];
          if (found.length) onSelect(found[(at + 1) % found.length].name);
        }}
      />
    </span>
  );
}
