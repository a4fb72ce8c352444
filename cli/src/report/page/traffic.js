// The bytes that went from each device to each other one.

function trafficSection({ transfers, devices }) {
  const { bytes_between_devices: total, bytes_staged: staged, links } = transfers;
  const wrap = (...children) => section('traffic', 'Traffic between devices', ...children);
  if (!total && !links?.length) {
    return wrap(null, nothing('No bytes went from one device to another.'));
  }
  const staging = staged === total ? ', through host memory' : staged ? `, of which ${size(staged)} went through host memory` : '';
  const totals = `${size(total)} in all${staging}.`;
  if (!links?.length) return wrap(totals, nothing('This report does not say which links they took.'));

  const pairs = new Map();
  for (const link of links) {
    const key = [link.from, link.to].join();
    pairs.set(key, [...(pairs.get(key) ?? []), link]);
  }
  const bytesOf = some => sum(some, it => it.bytes);
  const most = Math.max(1, ...[...pairs.values()].map(bytesOf));
  const ends = [...new Set([...(devices ?? []).keys(), ...links.flatMap(it => [it.from, it.to])])].sort((a, b) => a - b);

  function cell(from, to) {
    const taken = pairs.get([from, to].join());
    if (!taken) return from === to ? make('td.self') : make('td.muted', '–');
    const bytes = bytesOf(taken);
    const element = make('td.used', make('b', size(bytes)), make('span', taken.map(it => it.route).join(', ')));
    return withTip(styled(element, { '--heat': `${8 + (42 * bytes) / most}%` }), () =>
      [make('p.name', `Link ${from} → ${to}`), facts(taken.map(it => [it.route, counted(it.bytes, 'byte')]))]);
  }

  const margin = (end, device) => make('td.muted', size(bytesOf(links.filter(it => it[end] === device))));
  return wrap(totals, make('div.scroller', make('table.matrix',
    make('tr', make('td'), ends.map(to => make('th', `To ${to}`)), make('th', 'Sent')),
    ends.map(from => make('tr', make('th', `From ${from}`), ends.map(to => cell(from, to)), margin('from', from))),
    make('tr', make('th', 'Received'), ends.map(to => margin('to', to)), make('td')))));
}
