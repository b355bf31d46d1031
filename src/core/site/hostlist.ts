import { clip } from '../text.js';

const HOST_LIST_MAX = 100_000;
const PATTERN_LENGTH_MAX = 1_000_000;
const NAME_LENGTH_MAX = 253;

/**
 * The names in a Slurm host list, in order and without repeats: `gpu-r[1-2]-[01-03,07],login`. A plain name is a list
 * of one. Throws if the list is malformed or stands for more than `HOST_LIST_MAX` names.
 */
export function expandHostList(list: string): string[] {
  const refuse = (why: string): never => {
    throw new Error(`host list "${clip(list, 60)}" ${why}`);
  };
  if (list.length > PATTERN_LENGTH_MAX) refuse(`is longer than ${PATTERN_LENGTH_MAX} characters`);
  if (/[[\]]/.test(list.replace(/\[[^[\]]*\]/g, ''))) refuse('has an unmatched or nested bracket');

  const names: string[] = [];
  for (const pattern of list.match(/(?:[^\s,[]+|\[[^\]]*\])+/g) ?? []) {
    let expanded = [''];
    // Splitting on a captured group leaves the brackets' contents at the odd positions.
    for (const [position, part] of pattern.split(/\[([^\]]*)\]/).entries()) {
      const room = Math.floor((HOST_LIST_MAX - names.length) / expanded.length);
      const endings = position % 2 === 0 ? [part] : numbersIn(part, room, refuse);
      if (endings.length > room) refuse(`names more than ${HOST_LIST_MAX} hosts`);
      expanded = expanded.flatMap((start) => endings.map((ending) => start + ending));
      if (expanded.some((name) => name.length > NAME_LENGTH_MAX)) {
        refuse(`has a name longer than ${NAME_LENGTH_MAX} characters`);
      }
    }
    for (const name of expanded) names.push(name);
  }
  return [...new Set(names)];
}

/** Stops one past `room`, so that a huge range costs nothing. */
function numbersIn(ranges: string, room: number, refuse: (why: string) => never): string[] {
  const numbers: string[] = [];
  for (const range of ranges.split(',')) {
    const [, first, last = first] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(range.trim()) ?? [];
    if (first === undefined) refuse(`has "${clip(range, 20)}" where a number or a range such as 01-18 belongs`);
    if (Number(last) < Number(first)) refuse(`has the range ${range}, which runs backwards`);
    for (let number = Number(first); number <= Number(last) && numbers.length <= room; number++) {
      numbers.push(String(number).padStart(first.length, '0'));
    }
  }
  return numbers;
}

/** The reverse, for reading: `gpu-[01-03,07]` and `login`. Only a name's last number is folded. */
export function foldHostList(names: readonly string[]): string[] {
  const stems = new Map<string, string[]>();
  for (const name of new Set(names)) {
    const [, stem = name, digits] = /^([\w.-]*?)(\d{1,9})$/.exec(name) ?? [];
    const key = digits ? `${stem}[` : `${name}]`;
    stems
      .set(key, stems.get(key) ?? [])
      .get(key)
      ?.push(digits ?? '');
  }
  return [...stems].map(([key, numbers]) => {
    const stem = key.slice(0, -1);
    if (numbers.length === 1) return stem + numbers.join();
    const ranges: [first: string, last: string][] = [];
    for (const digits of numbers.sort((a, b) => a.length - b.length || Number(a) - Number(b))) {
      const range = ranges.at(-1);
      if (range && digits === String(Number(range[1]) + 1).padStart(range[0].length, '0')) range[1] = digits;
      else ranges.push([digits, digits]);
    }
    return `${stem}[${ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join()}]`;
  });
}
