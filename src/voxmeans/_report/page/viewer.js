const $ = (selector) => document.querySelector(selector);
const scan = JSON.parse($("#scan").textContent);
const canvases = [$("#image canvas"), $("#labels canvas")];
const LABEL = scan.channels, INSIDE = scan.channels + 1; // the layers after the image's own
// The middle of the view is in voxels along each axis, so that it stays when the plane changes.
const view = { middle: scan.shape.map((side) => side / 2), zoom: 1 };
let parts = [], plane, slices, slice;

async function unpack({ places, data }) {
  const packed = new Blob([Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0))]);
  const stream = packed.stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = places.reduce((product, along) => product * along.length, 1);
  const strides = [places[1].length * places[2].length, places[2].length, 1];
  const read = (layer, at) => bytes[2 * layer * size + at] + 256 * bytes[(2 * layer + 1) * size + at];
  return { places, strides, read };
}

// Where a part keeps a place along an axis, or the nearest that it has; NaN if it is not near.
function offset(part, axis, place) {
  const along = part.places[axis], step = along[1] - along[0] || 1;
  const nearest = Math.round((place - along[0]) / step);
  const isNear = place >= 0 && place < scan.shape[axis] && (step > 1 || along[nearest] === place);
  return isNear ? Math.min(Math.max(nearest, 0), along.length - 1) * part.strides[axis] : NaN;
}

// The voxels that one step down, and one across, the whole picture covers.
function spans() {
  return [0, 1].map((n) => (plane.flips[n] ? -1 : 1) * scan.shape[plane.axes[n + 1]] / view.zoom);
}

// The voxel coordinate at a share of the way down (0) or across (1) the picture.
const placeAt = (n, share) => view.middle[plane.axes[n + 1]] + (share - 0.5) * spans()[n];

// The finest part that holds each voxel of these rows and columns, and where.
function locate(rows, columns) {
  const owners = [], positions = [], [through, down, across] = plane.axes;
  for (const part of parts.filter((one) => one.holds === plane || !one.holds)) {
    const first = offset(part, through, slice), sideways = columns.map((x) => offset(part, across, x));
    rows.forEach((y, row) => {
      const start = first + offset(part, down, y);
      sideways.forEach((more, column) => {
        if (start + more >= 0) {
          owners[row * columns.length + column] = part;
          positions[row * columns.length + column] = start + more;
        }
      });
    });
  }
  return (layer, pixel) => owners[pixel]?.read(layer, positions[pixel]);
}

const valueOf = (code) => scan.low + code * scan.step;
const grey = (code) => 255 * (valueOf(code) - scan.window[0]) / (scan.window[1] - scan.window[0]);

function draw() {
  const box = canvases[0].getBoundingClientRect();
  const [height, width] = [box.height, box.width].map((side) => Math.ceil(side * devicePixelRatio));
  const places = (n, count) => Array.from({ length: count }, (_, i) => Math.floor(placeAt(n, (i + 0.5) / count)));
  const read = locate(places(0, height), places(1, width));
  const [left, right] = [new ImageData(width, height), new ImageData(width, height)];
  const hasOutlines = $("#outlines").checked, hasOverlay = $("#overlay").checked;
  const isEdge = (layer, pixel) => [1, -1, width, -width].some((step) =>
    Math.abs((pixel + step) % width - pixel % width) < 2 && (read(layer, pixel + step) ?? read(layer, pixel)) < read(layer, pixel));
  for (let pixel = 0; pixel < width * height; pixel++) {
    const label = read(LABEL, pixel) ?? 0, isRim = scan.hasOutline && isEdge(INSIDE, pixel);
    const isBorder = hasOutlines && isEdge(LABEL, pixel);
    for (let channel = 0, at = 4 * pixel; channel < 3; channel++, at++) {
      const own = Math.min(Math.max(grey(read(channel % scan.channels, pixel)) || 0, 0), 255);
      const colour = scan.colours[label][channel];
      left.data[at] = isBorder ? colour : own;
      right.data[at] = isRim ? 255 : !hasOverlay ? colour : label ? 0.4 * colour + 0.6 * own : own;
    }
    left.data[4 * pixel + 3] = right.data[4 * pixel + 3] = 255;
  }
  [left, right].forEach((picture, n) =>
    Object.assign(canvases[n], { width, height }).getContext("2d").putImageData(picture, 0, 0));
  if ($(".scale")) {
    const extent = Math.abs(spans()[1]) * scan.spacing[plane.axes[2]], power = 10 ** Math.floor(Math.log10(extent / 4));
    const length = [5, 2, 1].map((digit) => digit * power).find((one) => one <= extent / 4);
    $(".scale").style.width = `${100 * length / extent}%`;
    $(".scale").textContent = `${+length.toPrecision(1)} ${scan.unit}`;
  }
}

// Zoom about a share of the way down and across, and then move by shares of the picture.
function move(factor, about = [0.5, 0.5], by = [0, 0]) {
  const fixed = about.map((share, n) => placeAt(n, share));
  view.zoom = Math.min(Math.max(view.zoom * factor, 1), Math.max(...scan.shape, 8) / 8);
  spans().forEach((span, n) => {
    const axis = plane.axes[n + 1], half = Math.abs(span) / 2, wanted = fixed[n] - (about[n] - 0.5 + by[n]) * span;
    view.middle[axis] = Math.min(Math.max(wanted, half), scan.shape[axis] - half);
  });
  draw();
}

function showSlice() {
  slice = slices[$("#slider")?.valueAsNumber ?? 0];
  view.middle[plane.axes[0]] = slice + 0.5;
  if ($("#slider")) $("#slider").ariaValueText = $("#index").value = slice;
  move(1);
}

function showPlane() {
  plane = scan.planes[$("[name=plane]:checked")?.value ?? 0];
  const [through, down, across] = plane.axes, extent = (axis) => scan.shape[axis] * scan.spacing[axis];
  $("#viewer").style.setProperty("--aspect", extent(across) / extent(down));
  document.querySelectorAll(".side").forEach((mark, n) => (mark.textContent = plane.marks[n % 4] ?? ""));
  slices = (parts.find((part) => part.holds === plane) ?? parts[0]).places[through];
  const gaps = slices.map((place) => Math.abs(place - Math.floor(view.middle[through])));
  if ($("#slider")) Object.assign($("#slider"), { max: slices.length - 1, value: gaps.indexOf(Math.min(...gaps)) });
  showSlice();
}

function point(shares) {
  const place = [], [y, x] = shares.map((share, n) => Math.floor(placeAt(n, share))), read = locate([y], [x]);
  if (read(LABEL, 0) === undefined) return;
  plane.axes.forEach((axis, n) => (place[axis] = [slice, y, x][n]));
  const where = [...scan.axes].map((name, n) => `${name} ${place[n + 3 - scan.axes.length]}`);
  const values = Array.from({ length: scan.channels }, (_, layer) => read(layer, 0))
    .map((code) => (code || scan.isExact ? +valueOf(code).toPrecision(scan.step === 1 ? 15 : 4) : "none"));
  const label = read(LABEL, 0), kind = label ? `class ${label} ${scan.names[label] ?? ""}` : "not segmented";
  $("#readout").textContent = `${where.join(", ")}: value ${values.join(", ")}, ${kind}`;
}

for (const canvas of canvases) {
  const shares = (event) => [event.offsetY / canvas.clientHeight, event.offsetX / canvas.clientWidth];
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    move(event.deltaY < 0 ? 1.25 : 0.8, shares(event));
  });
  canvas.addEventListener("keydown", (event) => {
    const by = { ArrowUp: [0.1, 0], ArrowDown: [-0.1, 0], ArrowLeft: [0, 0.1], ArrowRight: [0, -0.1] }[event.key];
    if (!by) return;
    event.preventDefault();
    move(1, undefined, by);
  });
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    point(shares(event));
  });
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons) move(1, undefined, [event.movementY / canvas.clientHeight, event.movementX / canvas.clientWidth]);
    point(shares(event));
  });
}

Promise.all(scan.parts.map(unpack)).then((unpacked) => {
  parts = unpacked.map((part, n) => ({ ...part, holds: scan.planes[scan.parts[n].plane] }));
  $("#in").onclick = () => move(2);
  $("#out").onclick = () => move(0.5);
  $("#fit").onclick = () => move(0);
  $(".controls").oninput = ({ target }) => (target.name === "plane" ? showPlane : showSlice)();
  addEventListener("resize", draw);
  addEventListener("pageshow", showPlane);
  showPlane();
  $("#viewer").classList.add("ready");
});
