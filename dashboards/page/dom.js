// Small helpers for the document. Text from a run is only ever set as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export function showFacts(list, rows) {
  list.replaceChildren(...rows.flatMap(([label, value]) => [element("dt", label), element("dd", value)]));
}

let fading;
export function say(text, tone = "") {
  Object.assign($("message"), { textContent: text, className: tone });
  clearTimeout(fading);
  fading = setTimeout(() => ($("message").textContent = ""), tone ? 8000 : 3000);
}

export const complain = (error) => say(error.message, "bad");
export const number = (value) => value.toLocaleString("en");
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Runs `work` one at a time. Calls that come meanwhile share one more run, and wait for it. */
export function coalesced(work) {
  let running = Promise.resolve();
  let next = null;
  return () => {
    next ??= running = running.then(() => {
      next = null;
      return work();
    }).catch(complain);
    return next;
  };
}

/** Runs `draw` once before the next repaint, however often it is asked for. */
export function beforeRepaint(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}

/** A cleared context that draws in CSS pixels. */
export function blank(canvas) {
  const ratio = devicePixelRatio;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * ratio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(ratio, ratio);
  context.font = "11px system-ui, sans-serif";
  return context;
}

/** Two stacked canvases and a caption, with zooming by wheel, dragging and clicks. */
export class Stage {
  constructor(host, { zoom, drag, click, resize }) {
    this.host = host;
    [this.under, this.over] = [element("canvas"), element("canvas")];
    this.caption = element("div", "", "caption");
    host.append(this.under, this.over, this.caption);
    this.pointer = null;
    let start = null;
    host.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      zoom(Math.exp(-clamp(pixels, -200, 200) / 400), event.offsetX, event.offsetY);
    }, { passive: false });
    host.onpointerdown = (event) => {
      if (event.button) return;
      start = { moved: 0 };
      this.pointer = [event.offsetX, event.offsetY];
      host.setPointerCapture(event.pointerId);
    };
    host.onpointermove = ({ offsetX: x, offsetY: y }) => {
      if (start && this.pointer) {
        const [dx, dy] = [x - this.pointer[0], y - this.pointer[1]];
        start.moved += Math.abs(dx) + Math.abs(dy);
        drag?.(dx, dy);
      }
      this.pointer = [x, y];
    };
    host.onpointerup = (event) => {
      if (start?.moved < 5) click(event.offsetX, event.offsetY);
      start = null;
    };
    host.onpointerleave = () => (this.pointer = start = null);
    new ResizeObserver(resize).observe(host);
  }

  get width() { return this.host.clientWidth; }
  get height() { return this.host.clientHeight; }
}
