// Slurm's topology.conf, and what `scontrol show topology` prints.
import { clip } from '../../../../core/text.js';
import { inLine, type Written } from './blocks.js';

/** Those from `level` on are only in what `scontrol` prints. */
const KEYS = [
  'blockname',
  'switchname',
  'nodes',
  'switches',
  'blocksizes',
  'linkspeed',
  'level',
  'blockindex',
  'blocksize',
  'aggregatedblock',
];

export function parseConf(text: string): Written[] {
  return logicalLines(text).flatMap(([line, words]) => {
    const block = inLine(line, () => blockIn(words));
    return block ? { ...block, line } : [];
  });
}

/** Without comments, and with a line that ends in a backslash joined to the next. */
function logicalLines(text: string): [line: number, text: string][] {
  const lines: [number, string][] = [];
  let goesOn = false;
  for (const [at, written] of text.split('\n').entries()) {
    const line = written
      .replace(/#.*/, '')
      .replace(/\p{Cf}/gu, '')
      .trimEnd();
    const last = lines.at(-1);
    if (goesOn && last) last[1] += line.replace(/\\$/, '');
    else lines.push([at + 1, line.replace(/\\$/, '')]);
    goesOn = line.endsWith('\\');
  }
  return lines.filter(([, line]) => line.trim() !== '');
}

function blockIn(line: string): Omit<Written, 'line'> | undefined {
  const values = new Map<string, string>();
  let rest = line.trim();
  while (rest) {
    // A value may be empty, and the next key is then not taken for it.
    const [pair, key = '', quoted, bare] = /^(\w+)\s*=(?:\s*"([^"]*)"|(?!\s+\w+\s*=)\s*([^\s"]+))?\s*/.exec(rest) ?? [];
    if (!pair || !KEYS.includes(key.toLowerCase()))
      throw new Error(
        `"${clip(rest, 40)}" is not understood; expected BlockName=NAME Nodes=LIST or SwitchName=NAME Nodes=LIST`,
      );
    if (values.has(key.toLowerCase())) throw new Error(`${key} is given twice`);
    values.set(key.toLowerCase(), quoted ?? bare ?? '');
    rest = rest.slice(pair.length);
  }
  const [name, nodes] = [values.get('blockname') ?? values.get('switchname'), values.get('nodes')];
  // Or a line in quotes would pass for an empty block.
  if (name !== undefined && !/^[^\s=]+$/.test(name))
    throw new Error(`"${clip(name, 40)}" is not the name of a block or switch`);
  const isAboveOthers = values.has('aggregatedblock') || (values.get('switches') || '(null)') !== '(null)';
  if (isAboveOthers || nodes === undefined) return undefined;
  if (!name) throw new Error('it has Nodes, and no BlockName or SwitchName');
  return { kind: values.has('blockname') ? 'block' : 'leaf', name, nodes };
}
