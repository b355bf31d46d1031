// Slurm's topology.yaml: a list of topologies, of which each partition uses one.
import { isNode, LineCounter, parseDocument } from 'yaml';
import { z } from 'zod';
import { clip } from '../../../../core/text.js';
import type { Written } from './blocks.js';

const TYPES = ['block', 'tree', 'flat', 'ring', 'torus3d'];

const name = z.string('a name').min(1, 'a name');
const hostList = z
  .union([z.string(), z.array(z.string()).transform((lists) => lists.join())], 'a host list')
  .transform((list) => (/^(?:~|null)$/i.test(list) ? '' : list))
  .default('');
/** Strict, as a misspelt `nodes` would look like an empty block. */
const block = z.strictObject({ block: name, nodes: hostList }, 'the keys block and nodes');
const leaf = z.strictObject(
  { switch: name, nodes: hostList, children: hostList },
  'the keys switch, and nodes or children',
);
const topologies = z.array(
  z
    .looseObject(
      {
        topology: name,
        cluster_default: z.string('true or false').default('false'),
        block: z.looseObject({ blocks: z.array(block, 'a list of blocks') }, 'the key blocks').optional(),
        tree: z.looseObject({ switches: z.array(leaf, 'a list of switches') }, 'the key switches').optional(),
      },
      'a topology',
    )
    .refine((one) => TYPES.some((type) => type in one), `one of the keys ${TYPES.join(', ')}`),
  'a list of topologies',
);

/** Those of the cluster's default come first. Flat topologies, rings and toruses have none. */
export function parseYaml(text: string): Written[] {
  const lineCounter = new LineCounter();
  // Every value stays text, so that a block 007 keeps its name.
  const document = parseDocument(text.replaceAll('\u00a0', ' '), {
    lineCounter,
    schema: 'failsafe',
    prettyErrors: false,
    merge: true,
  });
  const [fault] = document.errors;
  if (fault)
    throw new Error(`line ${lineCounter.linePos(fault.pos[0]).line}: not valid YAML: ${clip(fault.message, 120)}`);
  const lineOf = (path: readonly PropertyKey[]): number => {
    const node = document.getIn(path, true);
    if (isNode(node) && node.range) return lineCounter.linePos(node.range[0]).line;
    return path.length > 0 ? lineOf(path.slice(0, -1)) : 1;
  };

  const { data, error } = topologies.safeParse(document.toJS());
  if (!data) throw new Error(`line ${lineOf(error.issues[0]?.path ?? [])}: expected ${error.issues[0]?.message}`);
  const written = data.flatMap(({ topology, block, tree }, at): Written[] => [
    ...(block?.blocks ?? []).map(({ block: name, nodes }, index) => ({
      kind: 'block' as const,
      topology,
      name,
      nodes,
      line: lineOf([at, 'block', 'blocks', index]),
    })),
    ...(tree?.switches ?? []).map(({ switch: name, nodes, children }, index) => ({
      kind: 'leaf' as const,
      topology,
      name,
      nodes: children ? '' : nodes,
      line: lineOf([at, 'tree', 'switches', index]),
    })),
  ]);
  const usual = data.find((one) => /^(?:true|yes|on)$/i.test(one.cluster_default))?.topology;
  return written.toSorted((a, b) => Number(b.topology === usual) - Number(a.topology === usual));
}
