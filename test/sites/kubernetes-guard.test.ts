import getPort from 'get-port';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createKubernetesGuard } from '../../src/drivers/guards/kubernetes/index.js';
import { scratchDir } from '../support/scratch.js';
import { startKubernetes, type Kubernetes } from './kubernetes.js';

let cluster: Kubernetes;
let guard: ReturnType<typeof createKubernetesGuard>;
beforeAll(async () => {
  cluster = await startKubernetes();
  guard = createKubernetesGuard({ kubeconfig: cluster.kubeconfig });
});
afterAll(() => cluster?.stop());

let trays = 0;
async function newTray() {
  const name = `gpu-${++trays}`;
  await cluster.addNode(name);
  const nodes = [{ id: `t${trays}`, kind: 'compute' as const, hostname: name }];
  return { name, nodes, report: async (operation = 'a') => (await guard.status(operation, nodes))[0] };
}
const annotationsOf = async (name: string) => (await cluster.get('node', name)).metadata.annotations ?? {};
const isTerminating = async (pod: string) => 'deletionTimestamp' in (await cluster.get('pod', pod)).metadata;

test('a tray is cordoned, waits for its pod, and is left without a trace', async () => {
  const { name, nodes, report } = await newTray();
  await cluster.addPod('train', name);
  expect(await report()).toMatchObject({ state: 'serving', marked: false, blocker: 'pod default/train', alerts: [] });

  await guard.guard('a', nodes);
  await guard.guard('a', nodes);
  expect(await cluster.isCordoned(name)).toBe(true);
  expect(await report()).toMatchObject({ state: 'draining', marked: true, otherMark: undefined });
  expect(await isTerminating('train')).toBe(false);

  await cluster.setStatus('pod', 'train', { phase: 'Succeeded' });
  expect(await report()).toMatchObject({ state: 'guarded', blocker: undefined });

  await guard.release('a', nodes);
  await guard.release('a', nodes);
  expect(await cluster.isCordoned(name)).toBe(false);
  expect(await annotationsOf(name)).toEqual({});
});

test('DaemonSet, mirror and failed pods neither block nor are evicted', async () => {
  const { name, nodes, report } = await newTray();
  const owner = { apiVersion: 'apps/v1', kind: 'DaemonSet', name: 'dcgm', uid: '1', controller: true };
  await cluster.addPod('daemon', name, { metadata: { ownerReferences: [owner] } });
  await cluster.addPod('mirror', name, { metadata: { annotations: { 'kubernetes.io/config.mirror': 'x' } } });
  await cluster.addPod('failed', name, { phase: 'Failed' });

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);

  expect(await report()).toMatchObject({ state: 'guarded' });
  for (const pod of ['daemon', 'mirror', 'failed']) expect(await isTerminating(pod)).toBe(false);
});

test('an evicted pod that is slow to end blocks until it is gone', async () => {
  const { name, nodes, report } = await newTray();
  await cluster.addPod('slow', name);
  await guard.evict('a', nodes);
  expect(await isTerminating('slow')).toBe(false);

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  expect(await isTerminating('slow')).toBe(true);
  expect(await report()).toMatchObject({ state: 'draining', blocker: 'pod default/slow (terminating)' });

  await cluster.endPod('slow');
  expect(await report()).toMatchObject({ state: 'guarded' });
});

test('a pod whose eviction is forbidden is named, and does not shield the others', async () => {
  const { name, nodes, report } = await newTray();
  await cluster.kubectl('create', 'namespace', 'closing');
  await cluster.addPod('barred', name, { metadata: { namespace: 'closing' } });
  await cluster.addPod('free', name);
  // Nothing may be created in a namespace that is being deleted, not even an eviction.
  await cluster.kubectl('delete', 'namespace', 'closing', '--wait=false');

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  expect(await isTerminating('free')).toBe(true);
  expect((await report()).blocker).toMatch(
    /^pod closing\/barred \(eviction refused: namespace closing is being terminated/,
  );
});

test('a disruption budget is respected, and named by any process', async () => {
  const { name, nodes } = await newTray();
  await cluster.addPod('kept', name);
  await cluster.addPod('loose', name);
  await cluster.protectPod('kept');

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);

  expect([await isTerminating('kept'), await isTerminating('loose')]).toEqual([false, true]);
  const [report] = await createKubernetesGuard({ kubeconfig: cluster.kubeconfig }).status('a', nodes);
  expect(report.blocker).toMatch(/^pod default\/kept \(eviction refused: The disruption budget kept needs 1/);

  await cluster.kubectl('delete', 'poddisruptionbudget', 'kept');
  await guard.evict('a', nodes);
  expect(await isTerminating('kept')).toBe(true);
});

test("a person's earlier cordon guards the node, and is left as it was found", async () => {
  const { name, nodes, report } = await newTray();
  await cluster.kubectl('cordon', name);

  await guard.guard('a', nodes);
  expect(await report()).toMatchObject({ state: 'guarded', otherMark: 'cordoned by someone else', alerts: [] });
  await guard.release('a', nodes);

  expect(await cluster.isCordoned(name)).toBe(true);
  expect(await annotationsOf(name)).toEqual({});
});

test('a person who uncordons and cordons again, unseen, owns the cordon', async () => {
  const { name, nodes } = await newTray();
  await guard.guard('a', nodes);
  await cluster.kubectl('uncordon', name);
  await cluster.kubectl('cordon', name);

  await guard.guard('b', nodes);
  await guard.release('a', nodes);
  await guard.release('b', nodes);

  expect(await cluster.isCordoned(name)).toBe(true);
  expect(await annotationsOf(name)).toEqual({});
});

test('a node that a person uncordons is serving, until it is guarded again', async () => {
  const { name, nodes, report } = await newTray();
  await cluster.kubectl('cordon', name);
  await guard.guard('a', nodes);
  await cluster.kubectl('uncordon', name);
  expect(await report()).toMatchObject({ state: 'serving', marked: true });

  await guard.guard('a', nodes);
  await cluster.kubectl('label', 'node', name, 'unrelated=change');
  expect(await cluster.isCordoned(name)).toBe(true);
  await guard.release('a', nodes);
  expect(await cluster.isCordoned(name)).toBe(false);
});

test('of operations that race for one node, the last one out uncordons it', async () => {
  const { name, nodes, report } = await newTray();
  const early = ['a', 'b', 'c', 'd', 'e'];
  await Promise.all([...early, 'last'].map((operation) => guard.guard(operation, nodes)));
  for (const operation of early) expect(await report(operation)).toMatchObject({ marked: true });

  await Promise.all([...early, ...early].map((operation) => guard.release(operation, nodes)));
  expect(await cluster.isCordoned(name)).toBe(true);
  await guard.release('last', nodes);
  expect(await cluster.isCordoned(name)).toBe(false);
});

test('NotReady is an alert, and no report is unknown health', async () => {
  const { name, report } = await newTray();
  await cluster.setStatus('node', name, { conditions: [{ type: 'Ready', status: 'Unknown' }] });
  expect((await report()).alerts).toEqual([{ id: 'NotReady', classifications: ['NotReady'] }]);
  await cluster.setStatus('node', name, { conditions: null });
  expect((await report()).alerts).toMatchObject([{ id: 'UnknownHealth' }]);
});

test('only trays that the cluster has are reported, by host name or else by id', async () => {
  const { name } = await newTray();
  const nodes = [
    { id: 'by-host', kind: 'compute' as const, hostname: name.toUpperCase() },
    { id: name, kind: 'compute' as const },
    { id: 'a-switch', kind: 'switch' as const, hostname: name },
    { id: 'rack 1/tray 2', kind: 'compute' as const, hostname: 'absent' },
  ];
  await guard.guard('a', nodes.slice(2));
  expect(await cluster.isCordoned(name)).toBe(false);
  expect((await guard.status('a', nodes)).map(({ id }) => id)).toEqual(['by-host', name]);
});

test('an edited annotation stops the release of that node alone', async () => {
  const [edited, plain] = [await newTray(), await newTray()];
  const nodes = [...edited.nodes, ...plain.nodes];
  await guard.guard('a', nodes);
  await cluster.kubectl('annotate', 'node', edited.name, '--overwrite', 'mnme/guard=mine');

  await expect(guard.release('a', nodes)).rejects.toThrow(`mnme/guard on node ${edited.name} was edited`);
  expect([await cluster.isCordoned(edited.name), await cluster.isCordoned(plain.name)]).toEqual([true, false]);
});

test('a missing right, a wrong address and a server that is down are errors, not unknown nodes', async () => {
  const { nodes } = await newTray();
  const statusWith = (kubeconfig: string) => createKubernetesGuard({ kubeconfig }).status('a', nodes);
  const edited = (from: RegExp, to: string) => {
    const path = join(scratchDir(), 'kubeconfig');
    writeFileSync(path, readFileSync(cluster.kubeconfig, 'utf8').replace(from, to));
    return path;
  };

  await expect(statusWith(cluster.strangerKubeconfig)).rejects.toThrow(/^Kubernetes at .*"stranger" cannot get .*$/);
  await expect(statusWith(edited(/127\.0\.0\.1:\d+/, '$&/version'))).rejects.toThrow(/cannot read node/);
  await expect(statusWith(edited(/1:\d+/, `1:${await getPort()}`))).rejects.toThrow(/ECONNREFUSED/);
});
