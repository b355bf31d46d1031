import { expect, vi } from 'vitest';
import { startKubernetes } from './kubernetes.js';
import { describeSteering, TRAYS } from './steering.js';

const THEIRS = { key: 'team', value: 'vision', effect: 'NoSchedule' };

describeSteering(async () => {
  const cluster = await startKubernetes();
  const room = { cpu: '8', memory: '8Gi', pods: '10', 'nvidia.com/gpu': '8' };
  for (const name of TRAYS) await cluster.addNode(name, { capacity: room, allocatable: room });
  // No controller runs, to take away the taint that every new node gets.
  for (const name of TRAYS)
    await cluster.kubectl('patch', 'node', name, '-p', JSON.stringify({ spec: { taints: [THEIRS] } }));
  cluster.startScheduler();
  const taints = async () =>
    JSON.parse(await cluster.kubectl('get', 'nodes', '-o=json')).items.map(({ spec }) => spec.taints);
  let pods = 0;
  return {
    guard: { kind: 'kubernetes', kubeconfig: cluster.kubeconfig },
    stop: cluster.stop,
    steered: () =>
      taints().then((all) => TRAYS.filter((_, at) => all[at].some(({ effect }) => effect === 'PreferNoSchedule'))),
    expectAsFound: async () => expect(await taints()).toEqual(TRAYS.map(() => [THEIRS])),
    async startJob(nodeName?) {
      const name = `job-${++pods}`;
      const containers = [{ name: 'main', image: 'none', resources: { limits: { 'nvidia.com/gpu': '8' } } }];
      await cluster.create({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { name },
        spec: { nodeName, containers, tolerations: [THEIRS] },
      });
      const placed = async () => (await cluster.get('pod', name)).spec.nodeName;
      return { node: await vi.waitUntil(placed, { timeout: 60_000, interval: 200 }), end: () => cluster.endPod(name) };
    },
  };
});
