import { indexTopology, type Topology } from '../../core/site/topology.js';
import type { Inventory } from '../../drivers/inventory/inventory.js';
import type { MeshClient } from './client.js';

/** A mesh as the site file names it. */
export interface SiteMesh {
  /** The inventory's ids of its nodes, in rank order. */
  nodes: readonly string[];
  /** Reads the mesh's files anew, so that a new key or epoch needs no restart. */
  open(): MeshClient;
}

/** The inventory, with each mesh as a shared-fate group. */
export function withMeshGroups(inventory: Inventory, meshes: readonly SiteMesh[]): Inventory {
  if (meshes.length === 0) return inventory;
  const grouped = new WeakMap<Topology, Topology>();
  return {
    health: (nodes) => inventory.health(nodes),
    async topology(freshRacks) {
      const plain = await inventory.topology(freshRacks);
      const topology = grouped.get(plain) ?? addGroups(plain, meshes);
      grouped.set(plain, topology);
      return topology;
    },
  };
}

function addGroups(topology: Topology, meshes: readonly SiteMesh[]): Topology {
  const nodes = new Map(topology.nodes);
  for (const mesh of meshes) {
    for (const id of mesh.nodes) {
      const node = nodes.get(id);
      // With a misspelt id, work on the real node would pass the mesh by.
      if (!node) throw new Error(`a mesh guard in the site file names the node ${id}, which the inventory lacks`);
      nodes.set(id, { ...node, groups: [...node.groups, `mesh-of-${mesh.nodes[0]}`] });
    }
  }
  return { ...topology, ...indexTopology([...nodes.values()]) };
}
