// The timeline: its controls, and what the pointer and the keys do.

const OTHER_KINDS = ['copy', 'fill', 'combine'];
const DEEPEST_ZOOM = 1e-8;

function timelineSection(report, kernelColour) {
  const wrap = (...children) => section('timeline', 'Timeline', ...children);
  if (!report.timeline?.spans.length) {
    return wrap(null, nothing(report.timeline ? 'No work was timed.' : 'This report has no timeline.'));
  }
  const layout = layOut(report);
  const labels = new Map();
  for (const span of layout.spans) {
    if (!labels.has(span.name)) labels.set(span.name, shortName(span.name));
    span.label = span.kind === 'kernel' ? labels.get(span.name) : clipped(span.name || span.kind, 60);
    span.colour = OTHER_KINDS.includes(span.kind) ? span.kind : kernelColour(span.name);
  }
  const dropped = report.timeline.dropped_spans;
  const timeline = new Timeline(layout, dropped);
  return wrap(
    `${counted(layout.spans.length, 'span')}, in time since cuInit.` +
      (dropped ? ` ${count(dropped)} more, from the middle of the run, were not kept.` : ''),
    make('div.toolbar', spanLegend(layout.spans), timeline.controls()),
    timeline.element,
    make('p.hint', 'Point at a span for its dependencies, and click to keep them. Drag to move. ' +
      'Zoom with Ctrl and the wheel, a double click, or + and −.'));
}

function spanLegend(spans) {
  const names = new Map(spans.map(span =>
    [span.colour, OTHER_KINDS.includes(span.kind) ? span.kind : span.colour === 'kernel' ? 'other kernels' : span.label]));
  const order = [...KERNEL_COLOURS, 'kernel', ...OTHER_KINDS].filter(colour => names.has(colour));
  return legend(order.map(colour => [swatch(colour), clipped(names.get(colour), 28)]));
}

function spanTip(span) {
  const named = others => [
    others.slice(0, 4).map(it => make('div', `${it.label} · ${it.track.name}`)),
    others.length > 4 && make('div', `and ${count(others.length - 4)} more`),
  ];
  const missing = span.after.length - span.waitsFor.length;
  return [
    make('p.name', clipped(span.name || span.kind, 400)),
    facts([
      ['Where', span.link ? `${span.track.name}, in a queue of device ${span.device}` : span.track.name],
      ['Start', instant(span.start, 1e-6)],
      ['Time', duration(span.end - span.start)],
      ['Size', span.bytes !== undefined && size(span.bytes)],
      ['Waited for', span.after.length && [named(span.waitsFor), missing && make('div', `${counted(missing, 'span')} not kept`)]],
      ['Needed by', span.holdsUp.length && named(span.holdsUp)],
    ]),
  ];
}

class Timeline {
  constructor(layout, dropped) {
    Object.assign(this, { layout, dropped, hovered: null, pinned: null, drag: null });
    this.canvas = make('canvas', { tabIndex: 0, role: 'img', ariaLabel: 'The timeline. Arrow keys move it; + and - zoom.' });
    const names = layout.tracks.map(track =>
      styled(make(`div.track.${track.kind}`, track.name), { height: `${track.height}px` }));
    this.element = make('div.chart', make('div.names', make('div.corner'), names), this.canvas);
    styled(this.element, { '--full': `${layout.height + AXIS_HEIGHT}px`, '--axis': `${AXIS_HEIGHT}px` });
    this.shown = make('output');
    this.fold(true);
    this.listen();
  }

  controls() {
    const button = (id, title, text, onclick) => make('button', { id, title, ariaLabel: title, onclick }, text);
    const onchange = event => this.fold(event.target.checked);
    return make('div.controls',
      this.axis.hasFolds && make('label', make('input', { id: 'fold', type: 'checkbox', checked: true, onchange }), 'Fold long gaps'),
      this.shown,
      button('zoom-out', 'Zoom out', '−', () => this.zoom(2)),
      button('zoom-in', 'Zoom in', '+', () => this.zoom(1 / 2)),
      button('zoom-all', 'Show everything', 'All', () => this.show(0, 1)));
  }

  fold(folds) {
    this.axis = new Axis(this.layout.spans, this.dropped, folds);
    for (const span of this.layout.spans) [span.from, span.to] = [span.start, span.end].map(it => this.axis.place(it));
    this.show(0, 1);
  }

  show(from, width) {
    width = clamp(width, DEEPEST_ZOOM, 1);
    this.from = clamp(from, 0, 1 - width);
    this.width = width;
    this.shown.textContent = `${rounded(1 / width)}×`;
    this.redraw();
  }

  // The place at this share of the canvas's width stays where it is.
  zoom(factor, share = 0.5) {
    const width = clamp(this.width * factor, DEEPEST_ZOOM, 1);
    this.show(this.from + (this.width - width) * share, width);
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      const { axis, from } = this;
      const view = { axis, from, to: from + this.width, scrolled: this.element.scrollTop, focus: this.pinned ?? this.hovered };
      if (this.canvas.clientWidth > 0) paint(this.canvas, this.layout, view);
    });
  }

  // The span under the pointer, or one within a few pixels, since many are thinner than that.
  spanAt({ offsetX, offsetY }) {
    const pixel = this.width / this.canvas.clientWidth;
    const place = this.from + offsetX * pixel;
    const y = offsetY - AXIS_HEIGHT + this.element.scrollTop;
    let [nearest, least] = [null, 4 * pixel];
    for (const span of offsetY < AXIS_HEIGHT ? [] : this.layout.spans) {
      const distance = Math.max(span.from - place, place - span.to, 0);
      if (y >= span.y - 1 && y <= span.y + span.height + 1 && distance <= least) [nearest, least] = [span, distance];
    }
    return nearest;
  }

  hover(span, event) {
    if (span) tip.show(event, spanTip(span), this.element);
    else tip.hide();
    if (span !== this.hovered) this.redraw();
    this.hovered = span;
  }

  listen() {
    const { canvas } = this;
    const on = (type, handler) => canvas.addEventListener(type, handler, { passive: false });
    const share = event => event.offsetX / canvas.clientWidth;
    const move = (from, pixels) => this.show(from + (pixels * this.width) / canvas.clientWidth, this.width);
    on('pointerdown', event => {
      if (event.button !== 0) return;
      this.drag = { x: event.clientX, from: this.from, moved: false };
      canvas.setPointerCapture(event.pointerId);
    });
    on('pointermove', event => {
      const { drag } = this;
      if (drag) drag.moved ||= Math.abs(event.clientX - drag.x) > 3;
      if (drag?.moved) move(drag.from, drag.x - event.clientX);
      this.hover(drag?.moved ? null : this.spanAt(event), event);
    });
    on('pointerup', event => {
      const span = this.spanAt(event);
      if (this.drag?.moved === false) this.pinned = span === this.pinned ? null : span;
      this.drag = null;
      this.redraw();
    });
    on('pointercancel', () => (this.drag = null));
    on('pointerleave', () => this.hover(null));
    on('dblclick', event => this.zoom(event.shiftKey ? 4 : 1 / 4, share(event)));
    on('wheel', event => {
      const lines = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 32;
      this.hover(null);
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** clamp((event.deltaY * lines) / 100, -1, 1), share(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(this.from, event.deltaX * lines);
      else return;
      event.preventDefault();
    });
    const keys = new Map([
      ['+', () => this.zoom(1 / 2)],
      ['=', () => this.zoom(1 / 2)],
      ['-', () => this.zoom(2)],
      ['0', () => this.show(0, 1)],
      ['ArrowLeft', () => move(this.from, -120)],
      ['ArrowRight', () => move(this.from, 120)],
      ['Escape', () => (this.pinned = null)],
    ]);
    on('keydown', event => {
      if (!keys.has(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
      keys.get(event.key)();
      this.redraw();
      event.preventDefault();
    });
    this.element.onscroll = () => this.redraw();
    new ResizeObserver(() => this.redraw()).observe(canvas);
    matchMedia('(prefers-color-scheme: dark)').onchange = () => this.redraw();
  }
}
