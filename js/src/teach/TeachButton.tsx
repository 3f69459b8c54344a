import { Button } from "../Button";
import type { Session } from "../session";

export function TeachButton({ session }: { session: Session }) {
  const { teaching } = session.selection;
  if (!session.snapshot.hasGraph) return null;
  return (
    <Button
      icon="teach"
      hint="Narrate each step, and show the algorithm as it runs"
      pressed={teaching}
      onClick={() => session.select({ teaching: !teaching })}
    >
      Teach
    </Button>
  );
}
