// What the whole fleet runs, as it was last read, in a form small enough to keep.
import { pack, keyOf, type PackedNodes } from '../ledger/claim.js';
import { clip } from '../text.js';
import type { NodeDrift } from './compare.js';

const MOST = { parts: 60, versions: 8 };

export interface FleetVersions {
  at: number;
  manifests: string[];
  /** Their keys. Any other node is unknown, or has nothing in the manifests. */
  current: PackedNodes;
  drifted: PackedNodes;
  unknown: PackedNodes;
  /** With how many nodes run each version, commonest first. */
  parts: { name: string; wanted: string; installed: [version: string, nodes: number][] }[];
}

export class VersionTally {
  private readonly keys = { current: '', drifted: '', unknown: '' };
  private readonly parts = new Map<string, { name: string; wanted: string; installed: Map<string, number> }>();

  add({ node, state, parts }: NodeDrift): void {
    this.keys[state] += pack([[keyOf(node.id), 0]]);
    for (const { component, wanted, installed } of parts.filter(({ status }) => status !== 'unchecked')) {
      const name = `${component} (${node.kind})`;
      const part = this.parts.get(name + wanted) ?? { name, wanted, installed: new Map<string, number>() };
      this.parts.set(name + wanted, part);
      part.installed.set(installed, (part.installed.get(installed) ?? 0) + 1);
    }
  }

  result(manifests: string[], at: number): FleetVersions {
    const parts = [...this.parts.values()].slice(0, MOST.parts).map(({ name, wanted, installed }) => ({
      ...{ name: clip(name, 100), wanted: clip(wanted, 100) },
      installed: [...installed]
        .sort((a, b) => b[1] - a[1])
        .slice(0, MOST.versions)
        .map(([version, nodes]): [string, number] => [clip(version, 100), nodes]),
    }));
    return { at, manifests, ...this.keys, parts };
  }
}
