// Two ways to draw many lines and ellipses: smooth paths for few, and plain pixels for thousands.

export class PathPen {
  constructor(context, palette, width) {
    Object.assign(this, { context, palette, width, paths: [] });
  }

  path(shade) {
    return (this.paths[shade] ??= new Path2D());
  }

  line(shade, x0, y0, x1, y1) {
    const path = this.path(shade);
    path.moveTo(x0, y0);
    path.lineTo(x1, y1);
  }

  ellipse(shade, x, y, rx, ry) {
    const path = this.path(shade);
    path.moveTo(x + rx, y);
    path.ellipse(x, y, rx, ry, 0, 0, 2 * Math.PI);
  }

  finish() {
    Object.assign(this.context, { lineWidth: this.width, lineCap: "round" });
    this.paths.forEach((path, shade) => {
      this.context.strokeStyle = this.palette.css[shade];
      this.context.stroke(path);
    });
  }
}

const TURN = 256;
const COSINES = Float32Array.from({ length: TURN }, (_, step) => Math.cos((2 * Math.PI * step) / TURN));
let sheet = null;

export class PixelPen {
  constructor(context, palette) {
    const { width, height } = context.canvas;
    if (sheet?.width !== width || sheet.height !== height) sheet = new ImageData(width, height);
    const pixels = new Int32Array(sheet.data.buffer).fill(0);
    Object.assign(this, { context, width, height, pixels, colours: palette.packed, ratio: devicePixelRatio });
  }

  dot(colour, x, y) {
    if (x >= 0 && y >= 0 && x < this.width && y < this.height) this.pixels[(y | 0) * this.width + (x | 0)] = colour;
  }

  line(shade, x0, y0, x1, y1) {
    const { ratio } = this;
    const dx = (x1 - x0) * ratio, dy = (y1 - y0) * ratio;
    const colour = this.colours[shade] & 0x70ffffff; // so that the image shows through
    const steps = Math.min(Math.ceil(Math.max(Math.abs(dx), Math.abs(dy))), 2000);
    for (let step = 0; step < steps; step++) {
      this.dot(colour, x0 * ratio + (dx * step) / steps, y0 * ratio + (dy * step) / steps);
    }
  }

  ellipse(shade, x, y, rx, ry) {
    const { ratio } = this;
    const colour = this.colours[shade], stride = Math.max(TURN / (7 * ratio * Math.max(rx, ry)), 1);
    for (let step = 0; step < TURN; step += stride) {
      const turn = step | 0;
      this.dot(colour, (x + rx * COSINES[turn]) * ratio, (y + ry * COSINES[(turn + TURN / 4) % TURN]) * ratio);
    }
  }

  finish() {
    this.context.putImageData(sheet, 0, 0);
  }
}
