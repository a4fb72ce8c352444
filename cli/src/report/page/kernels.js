// The table of kernels.

const KERNEL_COLOURS = ['kernel-1', 'kernel-2', 'kernel-3', 'kernel-4'];
const FIRST_KERNELS = 15;

const byCost = (a, b) => (b.seconds ?? 0) - (a.seconds ?? 0) || b.launches - a.launches;

// The costliest kernels have a colour each, here and in the timeline.
function kernelColours(kernels) {
  const names = [...kernels].sort(byCost).map(it => it.demangled).slice(0, KERNEL_COLOURS.length);
  return name => KERNEL_COLOURS[names.indexOf(name)] ?? 'kernel';
}

function kernelSection(report, kernelColour) {
  const { kernels } = report;
  const splits = !isExplicit(report);
  if (!kernels.length) return section('kernels', 'Kernels', null, nothing('This report has no launches.'));
  const total = sum(kernels, it => it.seconds);
  const descending = field => (a, b) => (b[field] ?? 0) - (a[field] ?? 0);
  const columns = [
    { title: 'Kernel', style: 'kernel', cell: it => kernelName(it, kernelColour(it.demangled)) },
    { title: 'Time', style: 'number', order: byCost, cell: it => kernelTime(it, total), absent: total === 0 },
    { title: 'Launches', style: 'number', order: descending('launches'), cell: it => count(it.launches) },
    { title: 'How it ran', style: 'prose', cell: howItRan, absent: !splits },
    { title: 'Bytes moved', style: 'number', order: descending('bytes_moved'),
      cell: it => (it.bytes_moved === null ? '–' : size(it.bytes_moved)), absent: kernels.every(it => it.bytes_moved === null || !(splits || it.bytes_moved)) },
    { title: 'What would help', style: 'prose', cell: it => it.advice, absent: kernels.every(it => !it.advice) },
  ].filter(column => !column.absent);

  const [head, body, foot] = [make('tr'), make('tbody'), make('div')];
  const filter = make('input', { type: 'search', placeholder: 'Filter by name', ariaLabel: 'Filter by name', oninput: draw });
  let sorted = columns.find(column => column.order);

  function heading(column) {
    const onclick = () => {
      sorted = column;
      draw();
    };
    return make(`th.${column.style}`, { ariaSort: column === sorted ? 'descending' : null },
      column.order ? make('button', { onclick }, column.title) : column.title);
  }

  function draw() {
    const wanted = filter.value.toLowerCase();
    const shown = kernels.filter(it => [it.demangled, it.name].some(name => name.toLowerCase().includes(wanted)));
    const row = kernel => make('tr', columns.map(column => make(`td.${column.style}`, column.cell(kernel))));
    fill(head, columns.map(heading));
    fill(foot, showFirst(body, shown.sort(sorted.order), FIRST_KERNELS, row), !shown.length && nothing('No kernel has that in its name.'));
  }

  draw();
  return section('kernels', 'Kernels', splits && total > 0 && 'A split launch counts for as long as its busiest device worked on it.',
    kernels.length > FIRST_KERNELS && filter, make('div.scroller', make('table', make('thead', head), body)), foot);
}

function kernelName({ demangled, name }, colour) {
  const short = shortName(demangled);
  return make('details',
    make('summary', swatch(colour), make('b', short), short !== demangled && make('code.signature', demangled)),
    make('code.symbol', `Symbol: ${name}`));
}

function kernelTime({ seconds, timed_launches: timed, launches }, total) {
  if (!seconds) return '–';
  return [
    make('div', duration(seconds), make('span.muted', ` · ${percent(seconds, total)}`)),
    make('div.bar', styled(make('i'), { width: `${(100 * seconds) / total}%` })),
    timed < launches && make('div.muted', `${count(timed)} timed`),
  ];
}

function howItRan(kernel) {
  const line = (style, word, launches, text) =>
    launches > 0 && make('div.outcome', make(`span.tag.${style}`, `${count(launches)} ${word}`), make('span', text));
  const lines = (word, counts, launches) => {
    const entries = Object.entries(counts).sort((a, b) => b[1] - a[1]);
    entries.push(['', launches - sum(entries, entry => entry[1])]);
    return entries.map(([text, times]) => line(word, word, times, text));
  };
  const { differing_launches: differing, racing_launches: racing } = kernel;
  return [
    lines('split', kernel.layouts, kernel.split_launches),
    lines('whole', kernel.unsplit_reasons, kernel.launches - kernel.split_launches),
    line('plain', 'moved', kernel.moved_launches, 'whole, to a device other than the first'),
    line('plain', 'verified', kernel.verified_launches - differing - racing, 'and found right'),
    line('whole', 'raced', racing, 'so their results could not be checked'),
    line('bad', 'differed', differing, kernel.first_difference && difference(kernel.first_difference)),
  ];
}

function difference({ address, bytes, argument, variable, offset, split, whole }) {
  const hex = byte => `0x${byte.toString(16).padStart(2, '0')}`;
  const origin = argument !== undefined ? `, argument ${argument}` : variable !== undefined ? `, the variable ${variable}` : '';
  return `byte ${offset} of the buffer at ${address} (${size(bytes)}${origin}) was ${hex(split)} split and ${hex(whole)} whole`;
}
