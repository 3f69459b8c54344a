import type { ComponentChildren } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { Button, type Icon } from "../Button";

interface Props {
  icon: Icon;
  hint: string;
  label?: string;
  enabled?: boolean;
  side?: "left" | "right";
  children(close: () => void): ComponentChildren;
}

export function Menu({ icon, hint, label, enabled, side = "right", children }: Props) {
  const root = useRef<HTMLDivElement>(null);
  const [open, setOpen] = useState(false);
  const close = () => {
    setOpen(false);
    root.current?.querySelector("button")?.focus({ preventScroll: true });
  };

  useEffect(() => {
    if (!open) return;
    const dismiss = (event: Event) => {
      // In a shadow root, as in marimo, `target` is the host and only the path shows the menu.
      if (root.current && !event.composedPath().includes(root.current)) setOpen(false);
      else if ((event as KeyboardEvent).key === "Escape") {
        event.stopPropagation();
        close();
      }
    };
    const listening = new AbortController();
    for (const type of ["pointerdown", "keydown"]) {
      document.addEventListener(type, dismiss, { capture: true, signal: listening.signal });
    }
    return () => listening.abort();
  }, [open]);

  return (
    <div class="gm-dropdown" ref={root}>
      <Button {...{ icon, hint, enabled }} expanded={open} onClick={() => setOpen(!open)}>
        {label}
      </Button>
      {open && (
        <div class="gm-menu" data-side={side}>
          {children(close)}
        </div>
      )}
    </div>
  );
}
