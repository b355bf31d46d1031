// The order of versions. Vendors share no format, so only two of one shape have an order.

export type Order = 'older' | 'same' | 'newer';

/** `GB200Nvl-25.01-3` has the label `gb200nvl`, the number 25.01 and the rest 3. One with no dots is all rest. */
interface Shape {
  label: string;
  number: string[];
  rest: string[];
  /** As YYYYMMDD. */
  date?: string;
  /** It ends as `1.4b` does, where the letter may be a revision and not a hexadecimal digit. */
  mayHaveRevision: boolean;
}

/** Undefined if there is no order. */
type Sign = number | undefined;

const LENGTH_MAX = 1000;
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec'];
/** `Apr 17 2024`, or month first in figures, as SMBIOS has it. */
const DATE = new RegExp(`\\b(${MONTHS.join('|')}|\\d\\d?(?=/))[ /-]+(\\d\\d?),?[ /-]+(\\d{4})\\b`, 'i');
const FILLER = /\b(?:version|ver|rev|v)(?:\b\.?|(?=\d))/gi;
const PRERELEASE = /^(?:alpha|beta|dev|pre|rc)\d*$/;
const HEX = /^[\da-f]+$/;
/** A longer run of hexadecimal digits may be a commit's hash. */
const HEX_DIGITS_MAX = 4;

/** How `installed` stands to `wanted`. RMS lists the versions of like parts with commas, and one newer part decides. */
export function orderOf(installed: string, wanted: string): Order | undefined {
  if (installed.length + wanted.length > LENGTH_MAX) return undefined;
  const signs = shapesOf(installed).flatMap((ours) => shapesOf(wanted).map((theirs) => compareShapes(ours, theirs)));
  if (signs.includes(1)) return 'newer';
  if (signs.includes(undefined)) return undefined;
  return signs.includes(-1) ? 'older' : 'same';
}

export function isProvablyNewer(version: string, than: string): boolean {
  return orderOf(version, than) === 'newer';
}

/** A switch puts a word before the number of its build, as in nvos-25.02.1. */
export function nvosBuildOf(version: string): string {
  return version
    .trim()
    .toLowerCase()
    .replace(/^\D+(?=\d)/, '');
}

function shapesOf(list: string): Shape[] {
  return list.split(/,(?! *\d{4}(?![\w.]))/).map(shapeOf);
}

function shapeOf(version: string): Shape {
  const [, month, day = '', year] = DATE.exec(version) ?? [];
  const monthNumber = month && String(MONTHS.indexOf(month.toLowerCase()) + 1 || month);
  const undated = version.replace(DATE, ' ').replace(FILLER, ' ');
  const words = undated.match(/[\p{L}\d]+(?:\.[\p{L}\d]+)*/gu) ?? [];
  const lower = words.map((word) => word.toLowerCase());
  const at = words.findIndex((word) => word.includes('.'));
  return {
    label: lower.slice(0, Math.max(at, 0)).join(' '),
    number: lower[at]?.split('.') ?? [],
    rest: lower.slice(at + 1).flatMap((word) => word.split('.')),
    date: monthNumber && `${year}${monthNumber.padStart(2, '0')}${day.padStart(2, '0')}`,
    mayHaveRevision: /^(?:(?:0|[1-9]\d*)\.)+\d+[a-z]$/.test(words[at] ?? ''),
  };
}

/** The number decides, and then the rest. A date only settles what they leave open. */
function compareShapes(a: Shape, b: Shape): Sign {
  const isBlank = ({ number, rest, date }: Shape): boolean => number.length + rest.length === 0 && !date;
  if (a.label !== b.label || a.number.length > 0 !== b.number.length > 0 || isBlank(a) || isBlank(b)) return undefined;
  const compare = (x: string, y: string): Sign => compareFields(x, y, a.mayHaveRevision || b.mayHaveRevision);
  // 2.0 is 2.0.0.
  const byNumber = firstDifference(a.number, b.number, (x = '0', y = '0') => compare(x, y));
  const sign =
    byNumber === 0 ? firstDifference(a.rest, b.rest, (x, y) => (x && y ? compare(x, y) : overhang(x, y))) : byNumber;
  return sign || !a.date || !b.date || a.date === b.date ? sign : signOf(a.date, b.date);
}

function firstDifference(a: string[], b: string[], compare: (x?: string, y?: string) => Sign): Sign {
  for (let at = 0; at < Math.max(a.length, b.length); at++) {
    const sign = compare(a[at], b[at]);
    if (sign !== 0) return sign;
  }
  return 0;
}

/** One has a field more. A candidate comes before its release, and any other ending could mean either. */
function overhang(ours: string | undefined, theirs: string | undefined): Sign {
  if (!PRERELEASE.test(ours ?? theirs ?? '')) return undefined;
  return ours ? -1 : 1;
}

function compareFields(x: string, y: string, mayBeRevision: boolean): Sign {
  if (x === y) return 0;
  const areBoth = (pattern: RegExp): boolean => pattern.test(x) && pattern.test(y);
  if (areBoth(/^\d+$/) || areBoth(/^0x[\da-f]+$/)) return signOf(BigInt(x), BigInt(y));

  const [revised, otherRevised] = [x, y].map((field) => /^(\d+)([a-z]?)$/.exec(field)?.slice(1));
  const asRevision =
    revised && otherRevised
      ? firstDifference(revised, otherRevised, (p = '', q = '') => (/\d/.test(p) ? compareRuns(p, q) : signOf(p, q)))
      : undefined;
  // Hexadecimal fields keep their width, so they sort as text.
  if (areBoth(HEX) && x.length === y.length && x.length <= HEX_DIGITS_MAX)
    return mayBeRevision && asRevision !== signOf(x, y) ? undefined : signOf(x, y);
  if (asRevision !== undefined && Math.max(x.length, y.length) <= HEX_DIGITS_MAX) return asRevision;
  return compareCodes(x, y);
}

/** Such as `rc57`, `4301a56` or `hpg0`: the same letters around other numbers, or one family's code of one length. */
function compareCodes(x: string, y: string): Sign {
  const [ours = [], theirs = []] = [x, y].map((code) => code.split(/(\d+)/));
  const lettersOf = (runs: string[]): string => runs.filter((_, at) => at % 2 === 0).join();
  if (lettersOf(ours) === lettersOf(theirs))
    return firstDifference(ours, theirs, (p = '', q = '') => compareRuns(p, q));
  const family = /^[a-z]{3}/.exec(x)?.[0];
  const isOneFamily = family && !HEX.test(family) && y.startsWith(family) && x.length === y.length && /\d/.test(x + y);
  return isOneFamily ? signOf(x, y) : undefined;
}

function compareRuns(x: string, y: string): Sign {
  return x === y ? 0 : signOf(BigInt(x), BigInt(y));
}

function signOf<T extends string | bigint>(a: T, b: T): number {
  return Number(a > b) - Number(a < b);
}
