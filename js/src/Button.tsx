import type { ComponentChildren } from "preact";

const ICONS = {
  step: "M3 3l7 5-7 5zM13 3v10",
  start: "M13 3L6 8l7 5zM3 3v10",
  run: "M4.5 2.5l9 5.5-9 5.5z",
  down: "M4 6l4 4.5L12 6",
  more: "M2.5 7.6v.8M8 7.6v.8M13.5 7.6v.8",
  expand: "M9.5 2.5h4v4M13.5 2.5l-4 4M6.5 13.5h-4v-4M2.5 13.5l4-4",
  follow: "M8 1.5v3M8 11.5v3M1.5 8h3M11.5 8h3M8 3.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9z",
  pause: "M5 3v10M11 3v10",
  export: "M8 2v8M4.5 7L8 10.5 11.5 7M3 13.5h10",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  earlier: "M10 3L5 8l5 5",
  later: "M6 3l5 5-5 5",
  rerun: "M13.5 2.5V6H10M13.2 6A5.5 5.5 0 1013 10.5",
  branch: "M3 2.5V7a3 3 0 003 3h7.5M10 6.5l3.5 3.5-3.5 3.5",
  checkpoints: "M3.5 14V2.5h9L10.5 5.5l2 3h-9",
  teach: "M1 6l7-3.5L15 6 8 9.5zM4 8v3.5c2 2 6 2 8 0V8",
  explain: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5L14 14",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
  close: "M4 4l8 8M12 4l-8 8",
  fold: "M5 2.5l3 3 3-3M5 13.5l3-3 3 3M2.5 8h11",
};

export type Icon = keyof typeof ICONS;

interface Props {
  icon?: Icon;
  hint: string;
  enabled?: boolean;
  primary?: boolean;
  expanded?: boolean;
  pressed?: boolean;
  onClick(): void;
  /** If there are no children, the hint is the button's accessible name. */
  children?: ComponentChildren;
}

export function Button({ icon, hint, enabled = true, primary, expanded, ...props }: Props) {
  // Unlike `disabled`, `aria-disabled` lets Step keep the keyboard's focus while it works.
  return (
    <button
      type="button"
      class={primary ? "gm-button gm-primary" : "gm-button"}
      title={hint}
      aria-label={props.children ? undefined : hint}
      aria-disabled={!enabled}
      aria-expanded={expanded}
      aria-pressed={props.pressed}
      onClick={() => enabled && props.onClick()}
    >
      {icon && (
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d={ICONS[icon]} />
        </svg>
      )}
      {props.children}
    </button>
  );
}
