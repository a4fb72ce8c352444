// The head of the page: what ran, how it ended, and the totals.

const SIGNALS = { 1: 'HUP', 2: 'INT', 4: 'ILL', 6: 'ABRT', 7: 'BUS', 8: 'FPE', 9: 'KILL', 11: 'SEGV', 13: 'PIPE', 15: 'TERM' };

// A report that lists no devices does not give its mode either.
const isExplicit = ({ devices, merge }) => devices?.length > 0 && !merge;

function overview(report, file) {
  const { process, devices, merge } = report;
  const mode = merge ? `merged (--merge=${merge})` : 'not merged';
  const about = [
    devices?.length && `${counted(devices.length, 'device')}, ${mode}`,
    process?.id && `process ${process.id}`,
    process?.command && file,
  ];
  const title = process?.command || file;
  return make('header', { id: 'overview' },
    make('p.brand', 'Troika report'),
    make('h1', { title }, title),
    make('p.subtitle', about.filter(Boolean).join(' · ')),
    warnings(report),
    make('div.totals', totals(report).map(([name, value, note]) =>
      make('div', make('span', name), make('b', value), make('span', note)))),
    deviceList(devices ?? []));
}

function warnings({ signal, complete, kernels, process }) {
  const differing = sum(kernels, it => it.differing_launches);
  const name = SIGNALS[signal] ? ` (SIG${SIGNALS[signal]})` : '';
  return [
    differing > 0 && make('p.banner.bad', make('b', '--verify FAILED. '),
      `${counted(differing, 'split launch', 'split launches')} gave a result that one device did not.`),
    signal !== undefined && make('p.banner.bad', make('b', `Signal ${signal}${name} ended the program.`)),
    complete === false && make('p.banner', make('b', 'This report is incomplete. '),
      process || kernels.length
        ? 'The process was still running, or was killed, when it was written.'
        : 'It was written before the program started. The program was killed early, or never used Troika’s driver.'),
  ];
}

function totals(report) {
  const { kernels, transfers } = report;
  const splits = !isExplicit(report);
  const total = field => sum(kernels, it => it[field]);
  const [launches, split, seconds] = ['launches', 'split_launches', 'seconds'].map(total);
  const { bytes_between_devices: moved, bytes_staged: staged } = transfers;
  return [
    seconds > 0
      ? ['Kernel time', duration(seconds), splits && `${percent(total('split_seconds'), seconds)} of it in split launches`]
      : ['Kernel time', '–', 'not measured'],
    ['Launches', count(launches), `of ${counted(kernels.length, 'kernel')}`],
    splits && ['Split launches', count(split), launches > 0 && `${percent(split, launches)} of all launches`],
    ['Between devices', size(moved), moved > 0 && `${percent(staged, moved)} of it through the host`],
  ].filter(Boolean);
}

// Neighbours of one kind share an entry.
function deviceList(devices) {
  const groups = [];
  devices.forEach(({ name, backend }, index) => {
    const group = groups.at(-1);
    if (group?.name === name && group.backend === backend) group.last = index;
    else groups.push({ name, backend, first: index, last: index });
  });
  return make('ul.devices', groups.map(({ name, backend, first, last }) =>
    make('li', make('b', first === last ? `Device ${first}` : `Devices ${first}–${last}`), ' ', name,
      backend && make('span.muted', ` · ${backend}`))));
}
