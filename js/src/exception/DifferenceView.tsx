import type { Difference } from "../types";

const CELL = 10;
const HEIGHT = { least: 18, most: 80 };

/** A wrong result: where it differs, and a few of its elements beside the expected ones. */
export function DifferenceView({ place, name, examples, picture, largestError }: Difference) {
  const [rows, columns] = [picture.length, picture[0]?.length ?? 0];
  return (
    <div class="gm-difference">
      {columns > 0 && (
        <>
          <small>
            Where {name.includes(place) ? name : `${place} ${name}`}{" "}
            {largestError ? "differs, and by how much" : "is wrong"}
          </small>
          <svg
            role="img"
            aria-label="Where the values differ"
            viewBox={`0 0 ${columns} ${rows}`}
            preserveAspectRatio="none"
            shape-rendering="crispEdges"
            height={Math.max(HEIGHT.least, Math.min(HEIGHT.most, rows * CELL))}
          >
            {picture.flatMap((row, y) =>
              row.map(
                (share, x) =>
                  share > 0 && (
                    <rect
                      key={`${x} ${y}`}
                      x={x}
                      y={y}
                      width={1}
                      height={1}
                      opacity={0.12 + 0.88 * share}
                    />
                  ),
              ),
            )}
          </svg>
          <small class="gm-scale">
            {largestError ? "error 0" : "no elements"} <i /> {largestError || "all"}
          </small>
        </>
      )}
      {examples.length > 0 && (
        <table>
          <thead>
            <tr>
              <th>index</th>
              <th>expected</th>
              <th>actual</th>
            </tr>
          </thead>
          <tbody>
            {examples.map(([index, expected, actual]) => (
              <tr key={index}>
                <td>{index}</td>
                <td>{expected}</td>
                <td>{actual}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </div>
  );
}
