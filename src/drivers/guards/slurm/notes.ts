// A node's Comment lists the operations that have it. Unlike the reason, it is there under someone else's drain, and
// Slurm never replaces it.
import type { SlurmNode } from './parse.js';

export interface NodeNote {
  owner: string;
  /** The node is out for no reason but mnme's. */
  hasDrained: boolean;
}

const NOTES = / ?\[mnme v1: ([\w@.-]+) (drained it|works on it)\]/g;

export function notesOn({ comment }: SlurmNode): NodeNote[] {
  return [...comment.matchAll(NOTES)].map(([, owner = '', verb]) => ({ owner, hasDrained: verb === 'drained it' }));
}

/** The setting that leaves just these notes beside the site's own comment, unless they are there. */
export function noteSettings(node: SlurmNode, notes: readonly NodeNote[]): string[] {
  if (textOf(notes) === textOf(notesOn(node))) return [];
  return [`comment=${`${node.comment.replace(NOTES, '')} ${textOf(notes)}`.trim()}`];
}

function textOf(notes: readonly NodeNote[]): string {
  return notes
    .map(({ owner, hasDrained }) => `[mnme v1: ${owner} ${hasDrained ? 'drained' : 'works on'} it]`)
    .join(' ');
}
