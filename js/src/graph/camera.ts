import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import type { Rectangle } from "./layout";

const MARGIN = { x: 28, top: 16, bottom: 12 };
const LEGIBLE_SCALE = 0.72;
const LARGEST_FIT = 1.25;

/** Pan and zoom for one SVG. */
export class Camera {
  private readonly zoom = zoom<SVGSVGElement, unknown>().scaleExtent([0.02, 3]);
  private gliding = false;

  constructor(
    private readonly svg: SVGSVGElement,
    content: SVGGElement,
  ) {
    this.zoom
      // A plain wheel scrolls the notebook until the graph has been clicked. A pinch sets ctrlKey.
      .filter((event) =>
        event.type === "wheel"
          ? event.ctrlKey || event.metaKey || svg.matches(":focus-within")
          : !event.button,
      )
      .on("zoom", ({ transform: { x, y, k } }) => {
        content.classList.toggle("gm-gliding", this.gliding);
        content.style.transform = `translate(${x}px,${y}px) scale(${k})`;
      });
    select(svg).call(this.zoom).on("dblclick.zoom", null);
  }

  /** Animates the moves in `move`. The user's own drags are never animated. */
  glide(move: () => void) {
    this.gliding = true;
    move();
    this.gliding = false;
  }

  /** Shows everything, however small that makes it. */
  fit(bounds: Rectangle) {
    this.look(bounds, bounds, this.scaleToFit(bounds));
  }

  /** Shows everything if it can still be read, or else the part around `focus`. */
  frame(bounds: Rectangle, focus: Rectangle) {
    this.look(bounds, focus, Math.max(LEGIBLE_SCALE, this.scaleToFit(bounds)));
  }

  /** Moves only if `focus` is out of sight. */
  bringIntoView(bounds: Rectangle, focus: Rectangle) {
    const transform = zoomTransform(this.svg);
    const [x, y] = transform.apply([focus.x + focus.width / 2, focus.y + focus.height / 2]);
    const { width, height } = this.room();
    const inside = (at: number, start: number, length: number) => at > start && at < start + length;
    if (!inside(x, MARGIN.x, width) || !inside(y, MARGIN.top, height)) {
      this.look(bounds, focus, transform.k);
    }
  }

  private room() {
    return {
      width: Math.max(1, this.svg.clientWidth - 2 * MARGIN.x),
      height: Math.max(1, this.svg.clientHeight - MARGIN.top - MARGIN.bottom),
    };
  }

  private scaleToFit(bounds: Rectangle) {
    const { width, height } = this.room();
    return Math.min(LARGEST_FIT, width / bounds.width, height / bounds.height);
  }

  private look(bounds: Rectangle, focus: Rectangle, scale: number) {
    // Centres the focus, but leaves no empty room on one side while the graph overflows the other.
    const offset = (room: number, whole: number, centre: number) => {
      const spare = room - whole * scale;
      return spare >= 0 ? spare / 2 : Math.min(0, Math.max(spare, room / 2 - centre * scale));
    };
    const { width, height } = this.room();
    const x = MARGIN.x + offset(width, bounds.width, focus.x + focus.width / 2);
    const y = MARGIN.top + offset(height, bounds.height, focus.y + focus.height / 2);
    select(this.svg).call(this.zoom.transform, zoomIdentity.translate(x, y).scale(scale));
  }
}
