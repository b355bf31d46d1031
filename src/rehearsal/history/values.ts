// The cells of a job history. Each reader throws what it expected.

const YEAR_S = 365 * 86_400;
const NO_LIMIT = /^(|-|0|unlimited|infinite|inf|partition_?li(mit|\+)|partition\+|invalid|none|null|nan|n\/?a)$/i;

/** A number that is not negative. Where `;` separates the cells, a point may as well mark thousands as decimals. */
export function readNumber(cell: string, separator: string): number {
  if (/^[1-9]\d{0,2},\d{3}$/.test(cell) || (separator === ';' && /^[1-9]\d{0,2}\.\d{3}$/.test(cell))) {
    throw new Error('could have decimals or thousands; save the numbers without thousands separators');
  }
  const grouped = /^\d{1,3}([,.'’\s])\d{3}(\1\d{3})*([.,]\d+)?$/.exec(cell);
  const isGrouped = grouped && (grouped[2] ?? grouped[3] ?? !/[.,]/.test(grouped[1] ?? ''));
  const plain = (isGrouped ? cell.replaceAll(grouped[1] ?? '', '') : cell).replace(',', '.');
  if (!/^\+?\d{1,15}(\.\d*)?(e[+-]?\d\d?)?$/i.test(plain)) throw new Error('is not a number of 0 or more');
  return Number(plain);
}

/** Slurm's [days-][hours:]minutes:seconds, in seconds. */
export function readSpan(cell: string): number {
  const [, days = 0, hours = 0, minutes, seconds] = /^(?:(\d+)-)?(?:(\d+):)?(\d\d?):(\d\d)(?:\.\d+)?$/.exec(cell) ?? [];
  if (seconds === undefined) throw new Error('is not a time span such as 1-12:00:00');
  return ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
}

/** Slurm also writes "no limit" as a year. */
export function readLimit(cell: string, read: (cell: string) => number): number | undefined {
  const seconds = NO_LIMIT.test(cell) ? 0 : read(cell);
  return seconds > 0 && seconds < YEAR_S ? seconds : undefined;
}

/** In seconds since the epoch. Only differences matter, so a time without a zone is read as UTC. */
export function readTime(cell: string): number {
  if (/^\d{9,10}$/.test(cell)) return Number(cell);
  const [, day, time, zone = 'Z'] =
    /^(\d{4}[-/]\d\d[-/]\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|[+-]\d\d:?\d\d)?$/i.exec(cell) ?? [];
  const ms = day ? Date.parse(`${day.replaceAll('/', '-')}T${time}${zone}`) : NaN;
  if (Number.isNaN(ms)) throw new Error('is not a time such as 2027-01-31T22:00:00');
  return ms / 1000;
}

/** From "cpu=8,gres/gpu=4,gres/gpu:h100=4", or from the "gpu:h100:4" of releases before 20.11. */
export function readGpus(cell: string): number {
  const items = cell.toLowerCase().split(',');
  const cut = cell.endsWith('+') ? items.pop() : undefined;
  const counts = items.flatMap((item) => {
    const [, model, gpus] = /^(?:gres[/:])?gpu(:[^=]+)?[=:](\d+)$/.exec(item.trim()) ?? [];
    return gpus === undefined ? [] : [{ model, gpus: Number(gpus) }];
  });
  const total = counts.find(({ model }) => model === undefined);
  if (total) return total.gpus;
  if (cut !== undefined) throw new Error('was cut short by sacct');
  return counts.reduce((sum, { gpus }) => sum + gpus, 0);
}
