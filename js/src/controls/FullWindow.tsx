import { useEffect, useRef, useState } from "preact/hooks";
import { Button } from "../Button";

/** A popover is drawn above everything, even from inside a cell that clips or contains it. */
export function FullWindow() {
  const anchor = useRef<HTMLSpanElement>(null);
  const [full, setFull] = useState(false);

  useEffect(() => {
    const widget = anchor.current?.closest<HTMLElement>(".graphmin");
    if (!full || !widget) return;
    const leave = ({ key }: KeyboardEvent) => key === "Escape" && setFull(false);
    widget.popover = "manual";
    widget.showPopover();
    widget.addEventListener("keydown", leave);
    return () => {
      widget.removeEventListener("keydown", leave);
      widget.popover = null;
    };
  }, [full]);

  return (
    <span ref={anchor} class="gm-buttons">
      <Button
        icon={full ? "close" : "expand"}
        hint={full ? "Leave the full window" : "Fill the window"}
        onClick={() => setFull(!full)}
      />
    </span>
  );
}
