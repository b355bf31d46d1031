// Choosing nodes by a column of the inventory.
import type { SiteNode } from './node.js';

/** A value for each column. A node must have them all. */
export type Where = Record<string, string>;

export const BUILT_IN_COLUMNS = ['kind', 'rack', 'nvlink_domain'];

/** Empty if the node has none. */
export function valueIn(node: SiteNode, column: string): string {
  if (column === 'kind' || column === 'rack') return node[column] ?? '';
  if (column === 'nvlink_domain') return node.domain ?? '';
  return node.labels && Object.hasOwn(node.labels, column) ? (node.labels[column] ?? '') : '';
}

/** Letter case does not matter, as row a and row A are surely one. */
export function isWhere(node: SiteNode, where: Where): boolean {
  return Object.entries(where).every(([column, value]) => valueIn(node, column).toLowerCase() === value.toLowerCase());
}

export function describeWhere(where: Where): string {
  return Object.entries(where)
    .map(([column, value]) => `${column}=${value}`)
    .join(' and ');
}
