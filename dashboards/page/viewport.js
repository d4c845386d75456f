// An image with nuclei, trails and divisions over it. Places are [z, y, x].

import { WHITE, currentPalette, shadesOf } from "./colours.js";
import { Stage, beforeRepaint, blank } from "./dom.js";
import { PathPen, PixelPen } from "./pens.js";
import { ask, state, unit, watch } from "./state.js";

const BUSY = 150; // more nuclei than this are drawn more lightly
const THRONG = 5000, SHORT_TRAIL = 3;
const CROWD = 1000; // more nuclei than this are drawn as pixels
const NAMED = 60; // and more than this go without their names
const SMALLEST_RADIUS = 1.5;
export const viewports = [];

/** The axes that run across and down, when looking along one. */
export const planeOf = (axis) => [[2, 1], [2, 0], [1, 0]][axis];

export async function loadPicture(parameters) {
  const picture = await ask("image", parameters);
  if (picture.jpeg) picture.bitmap = await createImageBitmap(new Blob([picture.jpeg]));
  return picture;
}

export class Viewport {
  /**
   * The scene has a `picture`, `frames` from the shown one backwards, the `axis` looked along,
   * the `slab` of depths whose nuclei show (or null for all), and `marks` to point things out.
   */
  scene = null;
  centre = [0, 0, 0];
  scale = 1; // pixels per unit of length

  constructor(host, { click, zoom, resize }) {
    this.redraw = beforeRepaint(() => this.draw());
    this.stage = new Stage(host, {
      zoom: zoom ?? ((factor, x, y) => this.zoom(factor, x, y)),
      drag: zoom ? null : (dx, dy) => this.move(dx, dy),
      click: (x, y) => this.scene && click(this, x, y),
      resize: () => {
        resize();
        this.draw();
      },
    });
    watch("selected outlines range", this.redraw);
    viewports.push(this);
  }

  show(scene) {
    if (this.scene?.picture !== scene?.picture) this.scene?.picture?.bitmap?.close();
    this.scene = scene;
    this.redraw();
  }

  move(dx, dy) {
    const [across, down] = planeOf(state.axis);
    this.centre[across] -= dx / this.scale;
    this.centre[down] -= dy / this.scale;
    this.moved = true;
    this.redraw();
  }

  zoom(factor, x, y) {
    const [dx, dy] = [x - this.stage.width / 2, y - this.stage.height / 2];
    this.move(-dx, -dy);
    this.scale *= factor;
    this.move(dx, dy);
  }

  toScreen(place) {
    const [across, down] = planeOf(this.scene.axis);
    return [
      (place[across] - this.centre[across]) * this.scale + this.stage.width / 2,
      (place[down] - this.centre[down]) * this.scale + this.stage.height / 2,
    ];
  }

  /** The place under a point of the screen, or null if a projection leaves its depth open. */
  toPlace(x, y) {
    const { axis, slab } = this.scene;
    if (!slab && state.info.shape[axis] > 1) return null;
    const [across, down] = planeOf(axis), place = [...this.centre];
    place[across] += (x - this.stage.width / 2) / this.scale;
    place[down] += (y - this.stage.height / 2) / this.scale;
    place[axis] = slab ? (slab[0] + slab[1]) / 2 : 0;
    return place;
  }

  /** The row of the nucleus under a point of the screen, or -1. */
  pick(x, y) {
    let [best, least] = [-1, 1.3];
    this.eachVisible((row, px, py, rx, ry) => {
      const distance = Math.hypot((x - px) / Math.max(rx, 6), (y - py) / Math.max(ry, 6));
      if (distance < least) [best, least] = [row, distance];
    });
    return best;
  }

  /** Gives each nucleus in view with its outline on the screen; in a slice, that of its cut. */
  eachVisible(visit) {
    const { frames: [frame], axis, slab } = this.scene;
    if (!frame) return;
    const [across, down] = planeOf(axis), [left, top] = this.toScreen([0, 0, 0]);
    const { scale } = this, { width, height } = this.stage;
    for (let row = 0; row < frame.size; row++) {
      let cut = scale;
      if (slab) {
        const depth = frame.place[axis][row];
        const beyond = Math.max(slab[0] - depth, depth - slab[1], 0) / (1.2 * frame.radii[axis][row]);
        if (beyond >= 1) continue;
        cut *= Math.sqrt(1 - (beyond || 0) ** 2);
      }
      const x = left + frame.place[across][row] * scale, y = top + frame.place[down][row] * scale;
      const rx = Math.max(frame.radii[across][row] * cut, SMALLEST_RADIUS);
      const ry = Math.max(frame.radii[down][row] * cut, SMALLEST_RADIUS);
      if (x > -rx && y > -ry && x < width + rx && y < height + ry) visit(row, x, y, rx, ry);
    }
  }

  draw() {
    const under = blank(this.stage.under), over = blank(this.stage.over);
    if (!this.scene || !this.stage.width) return;
    const { picture, frames, marks } = this.scene;
    if (picture?.bitmap) {
      const [[left, top], [right, bottom]] = picture.box.map((corner) => this.toScreen(corner));
      under.drawImage(picture.bitmap, left, top, right - left, bottom - top);
    }
    if (state.outlines) {
      if (frames[0]) this.drawNuclei(over);
      for (const mark of marks?.() ?? []) this.drawMark(over, mark);
    }
    this.drawScale(over);
  }

  drawNuclei(context) {
    const { frames, axis, faint } = this.scene, [frame] = frames, shades = shadesOf(frame);
    let count = 0, size = 0;
    this.eachVisible((row, x, y, rx) => {
      count += 1;
      size += rx;
    });
    const palette = currentPalette(), width = size / count > 10 && count < BUSY && !faint ? 1.5 : 1;
    const pen = count > CROWD ? new PixelPen(context, palette) : new PathPen(context, palette, width);
    // Where outlines would cover the image many times over, dots tell more.
    const dots = count * (size / count) * 2 * Math.PI > 0.25 * this.stage.width * this.stage.height;
    const [across, down] = planeOf(axis), { scale } = this;
    const steps = frames.slice(1, count > THRONG ? 1 + SHORT_TRAIL : undefined).map((before, i) => {
      const shift = frame.origin.map((origin, each) => origin - before.origin[each]);
      const [left, top] = this.toScreen(shift);
      return { up: frames[i].upTo(before), born: frames[i].born, xs: before.place[across], ys: before.place[down], left, top };
    });
    const divisions = [];
    this.eachVisible((row, x, y, rx, ry) => {
      const shade = shades[row];
      pen.ellipse(shade, x, y, dots ? 1 : rx, dots ? 1 : ry);
      for (let i = 0; i < steps.length; i++) {
        const step = steps[i], parent = step.up[row];
        if (parent < 0) break;
        const px = step.left + step.xs[parent] * scale, py = step.top + step.ys[parent] * scale;
        pen.line(!i && step.born[row] ? WHITE : shade, x, y, px, py);
        if (step.born[row]) divisions.push(px, py);
        x = px;
        y = py;
        row = parent;
      }
    });
    for (let i = 0; i < divisions.length; i += 2) {
      for (const radius of count > CROWD ? [1] : [1, 2]) pen.ellipse(WHITE, divisions[i], divisions[i + 1], radius, radius);
    }
    context.globalAlpha = faint || count >= BUSY ? 0.6 : 0.9;
    pen.finish();
    context.globalAlpha = 1;

    if (!frame.names.length || faint || count > NAMED) return;
    Object.assign(context, { textAlign: "center", fillStyle: "#fff", strokeStyle: "#000", lineWidth: 2.5 });
    this.eachVisible((row, x, y, rx, ry) => {
      if (frame.track_id[row] === state.selected?.track) return; // its mark names it
      context.strokeText(frame.names[row], x, y - ry - 3);
      context.fillText(frame.names[row], x, y - ry - 3);
    });
  }

  /** A ring around a place, dashed if it lies outside the slab, with an optional text. */
  drawMark(context, { place, radii, colour, text, ring = true }) {
    const { axis, slab } = this.scene, [x, y] = this.toScreen(place);
    const [rx, ry] = planeOf(axis).map((each) => Math.max(radii[each] * this.scale, 3) + 3);
    const outside = slab && (place[axis] + radii[axis] < slab[0] || place[axis] - radii[axis] > slab[1]);
    if (ring || outside) {
      Object.assign(context, { strokeStyle: colour, lineWidth: ring ? 2 : 0.6 });
      context.setLineDash(outside ? [4, 5] : []);
      context.beginPath();
      context.ellipse(x, y, rx, ry, 0, 0, 2 * Math.PI);
      context.stroke();
      context.setLineDash([]);
    }
    if (!text) return;
    Object.assign(context, {
      font: "600 13px system-ui, sans-serif", textAlign: "center", fillStyle: colour, strokeStyle: "#000", lineWidth: 3,
    });
    const baseline = ring ? y - ry - 5 : y + 5;
    context.strokeText(text, x, baseline);
    context.fillText(text, x, baseline);
  }

  drawScale(context) {
    const { width, height } = this.stage, most = Math.min(110, width / 4) / this.scale;
    const power = 10 ** Math.floor(Math.log10(most));
    const length = power * ([5, 2].find((step) => step * power <= most) ?? 1);
    Object.assign(context, { font: "11px system-ui, sans-serif", textAlign: "right", fillStyle: "#fff" });
    context.fillRect(width - 10 - length * this.scale, height - 11, length * this.scale, 2);
    context.fillText(`${+length.toPrecision(1)} ${unit()}`, width - 10, height - 16);
  }
}

export function markOf(frame, row, colour, more = {}) {
  return { place: frame.at(row), radii: frame.radii.map((axis) => axis[row]), colour, ...more };
}
