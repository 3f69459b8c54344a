// Exports the whole graph as a standalone SVG file, with the page's styles inlined.

const MARGIN = 16;
const COLOURS = ["fill", "stroke"];
const STYLES = [
  ...["stroke-width", "stroke-dasharray", "text-anchor", "text-decoration-line"],
  ...["font-family", "font-size", "font-weight"],
];

export function standaloneSvg(canvas: SVGSVGElement): string {
  const copy = canvas.cloneNode(true) as SVGSVGElement;
  const copies = copy.querySelectorAll<SVGElement>("*");
  const plain = plainColours();
  canvas.querySelectorAll<SVGElement>("*").forEach((element, at) => {
    const [style, twin] = [getComputedStyle(element), copies[at]];
    for (const name of COLOURS) twin.setAttribute(name, plain(style.getPropertyValue(name)));
    twin.removeAttribute("style");
    for (const name of STYLES) twin.style.setProperty(name, style.getPropertyValue(name));
    if (element.matches(".gm-node")) {
      twin.setAttribute("transform", element.style.transform.replaceAll("px", ""));
    }
  });
  const { x, y, width, height } = (canvas.lastElementChild as SVGGElement).getBBox();
  const box = [x - MARGIN, y - MARGIN, width + 2 * MARGIN, height + 2 * MARGIN];
  copy.setAttribute("viewBox", box.join(" "));
  return new XMLSerializer().serializeToString(copy);
}

/** Drawing programs do not read `color(srgb …)`, which is what mixed colours compute to. */
function plainColours() {
  const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  return (colour: string) => {
    if (!pixel || colour === "none") return colour;
    pixel.clearRect(0, 0, 1, 1);
    pixel.fillStyle = colour;
    pixel.fillRect(0, 0, 1, 1);
    return `rgb(${pixel.getImageData(0, 0, 1, 1).data.slice(0, 3).join()})`;
  };
}
