import type { Alert } from '../../core/site/health.js';
import type { NodeRef } from '../../core/site/node.js';
import type { Topology } from '../../core/site/topology.js';

/** Where the nodes, their links and their health come from. A source that cannot be read throws: it never shrinks. */
export interface Inventory {
  /**
   * The whole site, of bounded age, except that `freshRacks` are as of now. While nothing has changed this returns the
   * same object, so callers may cache by it.
   */
  topology(freshRacks?: readonly string[]): Promise<Topology>;

  /** Current alerts, without mnme's own marks. A node that this source does not cover is left out. */
  health(nodes: readonly NodeRef[]): Promise<Map<string, Alert[]>>;
}
