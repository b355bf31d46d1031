import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { readSiteFile } from '../../src/config/site-file.js';
import { freePort } from '../../src/drivers/free-port.js';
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
const isTerminating = async (pod: string, namespace = 'default') =>
  (await cluster.kubectl(
    'get',
    'pod',
    pod,
    `--namespace=${namespace}`,
    '-o=jsonpath={.metadata.deletionTimestamp}',
  )) !== '';
const tray = (id, hostname) => ({ id, kind: 'compute' as const, hostname });
const ownedBy = (kind, name) => ({
  ownerReferences: [{ apiVersion: 'apps/v1', kind, name, uid: '1', controller: true }],
});

/** The guard that these lines of a site file make. */
function guardWith(settings) {
  const dir = scratchDir();
  const file = parse(readFileSync('examples/site.yaml', 'utf8'));
  file.guards = [{ kind: 'kubernetes', kubeconfig: cluster.kubeconfig, ...settings }];
  writeFileSync(join(dir, 'site.yaml'), stringify(file));
  return createKubernetesGuard(readSiteFile(join(dir, 'site.yaml')).guards[0]);
}

test('a tray is cordoned, waits for its pod, and is left without a trace', async () => {
  const { name, nodes, report } = await newTray();
  await cluster.addPod('train', name, { metadata: ownedBy('Job', 'train') });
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

test('a refusal with no status code of its own stops no other eviction, and each is named', async () => {
  const { name, nodes, report } = await newTray();
  for (const pod of ['denied-1', 'denied-2', 'permitted'])
    await cluster.addPod(pod, name, { metadata: ownedBy('Job', 'j') });
  await denyEvictions('denied-', 'not during the day');

  await guard.guard('a', nodes);
  await guard.evict('a', nodes);
  expect(await isTerminating('permitted')).toBe(true);
  expect((await report()).blocker.match(/denied-\d \(eviction refused: [^)]*not during the day/g)).toHaveLength(2);
});

/** A real admission webhook, which denies without a status code, as most do. */
async function denyEvictions(prefix, message) {
  const [key, cert] = ['key', 'crt'].map((kind) => readFileSync(join(cluster.dir, `apiserver.${kind}`)));
  const server = createServer({ key, cert }, async (request, response) => {
    const { apiVersion, kind, request: asked } = await json(request);
    const answer = { uid: asked.uid, allowed: !asked.name.startsWith(prefix), status: { message } };
    response.setHeader('Content-Type', 'application/json').end(JSON.stringify({ apiVersion, kind, response: answer }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'deny.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: cert.toString('base64') },
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods/eviction'] }],
  };
  const kind = 'ValidatingWebhookConfiguration';
  await cluster.create({
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind,
    metadata: { name: 'deny' },
    webhooks: [webhook],
  });
  onTestFinished(async () => {
    await cluster.kubectl('delete', kind, 'deny');
    server.close().closeAllConnections();
  });
  const trial = join(scratchDir(), 'eviction.json');
  writeFileSync(
    trial,
    JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: `${prefix}trial` } }),
  );
  const tryIt = () =>
    cluster.kubectl('create', `--raw=/api/v1/namespaces/default/pods/${prefix}trial/eviction`, '-f', trial);
  await expect.poll(() => tryIt().catch((error) => error.message)).toContain(message);
}

test('a pod with no controller is said to be lost by eviction, and one with a controller is not', async () => {
  const [bare, managed] = [await newTray(), await newTray()];
  await cluster.addPod('notebook', bare.name);
  await cluster.addPod('step-1', managed.name, { metadata: ownedBy('Job', 'step') });
  expect((await bare.report()).blocker).toBe('pod default/notebook (no controller, so lost if evicted)');
  expect((await managed.report()).blocker).toBe('pod default/step-1');
});

test('pods to evict at once go with the cordon, pods to ignore stay, and a job is left to finish', async () => {
  const { name, nodes } = await newTray();
  const system = { namespace: 'kube-system', ...ownedBy('ReplicaSet', 'dns') };
  await cluster.addPod('coredns', name, { metadata: { ...system, labels: { 'k8s-app': 'kube-dns' } } });
  await cluster.addPod('exporter', name, { metadata: { labels: { role: 'agent' } } });
  await cluster.addPod('lookalike', name, { metadata: { labels: { 'k8s-app': 'kube-dns' } } });
  const choosy = guardWith({
    evictAtOnce: { namespaces: ['kube-system'], selector: 'k8s-app=kube-dns' },
    ignore: { selector: 'role in (agent, probe)' },
  });

  await choosy.guard('a', nodes);
  expect([await isTerminating('coredns', 'kube-system'), await isTerminating('lookalike')]).toEqual([true, false]);
  await choosy.evict('a', nodes);
  expect(await isTerminating('exporter')).toBe(false);
  await cluster.endPod('lookalike');
  expect(await choosy.status('a', nodes)).toMatchObject([{ state: 'draining' }]);
  await cluster.kubectl('delete', 'pod', 'coredns', '--namespace=kube-system', '--force', '--grace-period=0');
  expect(await choosy.status('a', nodes)).toMatchObject([{ state: 'guarded' }]);
});

test('a pod to evict at once that its budget protects is named, and tried again', async () => {
  const { name, nodes } = await newTray();
  await cluster.addPod('ingress', name);
  await cluster.protectPod('ingress');
  const choosy = guardWith({ evictAtOnce: { selector: { app: 'ingress' } } });
  await choosy.guard('a', nodes);
  const blocker = expect.stringContaining('eviction refused: The disruption budget ingress');
  expect(await choosy.status('a', nodes)).toMatchObject([{ marked: true, guardAgain: true, blocker }]);

  await cluster.kubectl('delete', 'poddisruptionbudget', 'ingress');
  await choosy.guard('a', nodes);
  expect(await isTerminating('ingress')).toBe(true);
  expect((await choosy.status('a', nodes))[0].guardAgain).toBeUndefined();
});

test('doctor names the pods that will never leave, until the site file provides for them', async () => {
  const { name, nodes } = await newTray();
  await cluster.addPod('web', name, { metadata: ownedBy('ReplicaSet', 'web') });
  await cluster.addPod('batch', name, { spec: { restartPolicy: 'Never' } });
  await cluster.addPod('timed', name, { spec: { activeDeadlineSeconds: 60 } });
  expect(await guard.concerns(nodes)).toEqual([
    { detail: expect.stringMatching(/^1 pod .*: default\/web$/), fix: expect.stringContaining('evictAtOnce') },
  ]);
  expect(await guardWith({ evictAtOnce: { namespaces: ['default'] } }).concerns(nodes)).toEqual([]);
});

test("Slinky's pod is a user until its Slurm node is drained and empty, whatever the site file says of it", async () => {
  const { name, nodes } = await newTray();
  const owner = { apiVersion: 'slinky.slurm.net/v1beta1', kind: 'NodeSet', name: 'gpu', uid: '1', controller: true };
  await cluster.addPod('slurm-worker-0', name, { metadata: { ownerReferences: [owner] } });
  const all = { namespaces: ['default'] };
  const guards = [guard, guardWith({ ignore: all }), guardWith({ evictAtOnce: all })];
  for (const one of guards) await one.guard('a', nodes);
  expect(await isTerminating('slurm-worker-0')).toBe(false);
  expect(await guard.concerns(nodes)).toEqual([]);

  for (const [states, state] of [
    [[], 'draining'],
    [['Idle'], 'draining'],
    [['Mixed', 'Drain'], 'draining'],
    [['Idle', 'Drain', 'Completing'], 'draining'],
    [['Idle', 'Drain'], 'guarded'],
  ]) {
    const conditions = states.map((one) => ({ type: `SlurmNodeState${one}`, status: 'True' }));
    await cluster.setStatus('pod', 'slurm-worker-0', { conditions });
    for (const one of guards) expect(await one.status('a', nodes), `${states}`).toMatchObject([{ state }]);
  }
});

test('doctor does not advise ignoring any other pod that runs slurmd', async () => {
  const { name, nodes } = await newTray();
  await cluster.addPod('compute-0', name, { spec: { containers: [{ name: 'slurmd', image: 'none' }] } });
  expect(await guard.concerns(nodes)).toEqual([
    { detail: expect.stringContaining('Slurm jobs'), fix: expect.not.stringMatching(/ignore|evictAtOnce/) },
  ]);
});

test("a cluster that has none of the site's trays objects, and one that lacks only some does not", async () => {
  const { nodes } = await newTray();
  const absent = [tray('t', 'elsewhere')];
  const objectionsIn = (site) =>
    createKubernetesGuard({ kubeconfig: cluster.kubeconfig, readSite: async () => site }).objections(absent, []);
  expect(await objectionsIn(absent)).toMatchObject([{ detail: expect.stringContaining('knows none') }]);
  expect(await objectionsIn([...absent, ...nodes])).toEqual([]);
});

test("a proxy's empty answer is not a node without pods", async () => {
  const tls = {
    key: readFileSync(join(cluster.dir, 'apiserver.key')),
    cert: readFileSync(join(cluster.dir, 'apiserver.crt')),
  };
  const node = { metadata: { name: 'known' }, spec: { unschedulable: true } };
  const proxy = createServer(tls, ({ url }, response) =>
    response.setHeader('content-type', 'application/json').end(JSON.stringify(url.endsWith('/known') ? node : {})),
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void proxy.close());
  const kubeconfig = join(scratchDir(), 'kubeconfig');
  writeFileSync(kubeconfig, readFileSync(cluster.kubeconfig, 'utf8').replace(/1:\d+/, `1:${proxy.address().port}`));
  const statusOf = (name) => createKubernetesGuard({ kubeconfig }).status('a', [tray(name, name)]);
  await expect(statusOf('known')).rejects.toThrow('not a list');
  await expect(statusOf('other')).rejects.toThrow('not a node');
});

test("a node's forecast comes from its pods' deadlines, and leaves out those to evict at once", async () => {
  const { name, nodes, report } = await newTray();
  const containers = [{ name: 'main', image: 'none', resources: { limits: { 'nvidia.com/gpu': '4' } } }];
  await cluster.addPod('limited', name, {
    metadata: ownedBy('Job', 'limited'),
    spec: { activeDeadlineSeconds: 7200, containers },
    status: { startTime: '2026-01-02T00:00:00Z' },
  });
  const [startedAt, endsAt] = [Date.UTC(2026, 0, 2), Date.UTC(2026, 0, 2, 2)];
  const user = { id: 'pod default/limited', name: 'limited', owner: 'default', startedAt, endsAt, gpus: 4 };
  const forecast = { freeAt: endsAt, busySince: startedAt, users: [{ ...user, onEviction: 'restarted' }] };
  expect(await report()).toMatchObject({ ...forecast, blocker: 'pod default/limited (until 2026-01-02T02:00Z)' });

  await cluster.addPod('endless', name, { status: { startTime: '2026-01-01T00:00:00Z' } });
  expect(await report()).toMatchObject({
    freeAt: undefined,
    busySince: Date.UTC(2026, 0, 1),
    users: [{ name: 'endless', onEviction: 'lost' }, user],
  });
  expect(await guardWith({ evictAtOnce: { selector: 'app=endless' } }).status('a', nodes)).toMatchObject([forecast]);
});

test('a call that has been given up on after its read writes nothing', async () => {
  const { name, nodes } = await newTray();
  await cluster.addPod('spared', name);
  const givenUp = () => Promise.reject(new Error('given up'));
  await expect(guard.guard('a', nodes, givenUp)).rejects.toThrow('given up');
  expect(await cluster.isCordoned(name)).toBe(false);

  await guard.guard('a', nodes);
  await expect(guard.evict('a', nodes, givenUp)).rejects.toThrow('given up');
  await expect(guard.release('a', nodes, givenUp)).rejects.toThrow('given up');
  expect([await isTerminating('spared'), await cluster.isCordoned(name)]).toEqual([false, true]);
});

test('a name may differ by its domain', async () => {
  const [short, long, twin] = ['short-0', 'long-0', 'twin-0'];
  for (const name of [short, `${long}.example.com`, `${twin}.site1`, `${twin}.site2`]) await cluster.addNode(name);
  const nodes = [
    tray('t1', `${short}.example.com`),
    tray('t2', long),
    tray('t3', twin),
    tray('t4', `${long}.example.org`),
  ];

  await guard.guard('a', nodes);
  expect(await guard.status('a', nodes)).toMatchObject([
    { id: 't1', state: 'guarded', operations: ['a'] },
    { id: 't2', state: 'guarded' },
    { id: 't3', state: 'serving', ambiguity: expect.stringContaining(`${twin}.site1 or ${twin}.site2`) },
  ]);
  const cordons = [short, `${long}.example.com`, `${twin}.site1`].map(cluster.isCordoned);
  expect(await Promise.all(cordons)).toEqual([true, true, false]);
  expect(await guard.concerns(nodes)).toEqual([]);
});

test('a role that may not list nodes is an error, and no node passes for unmanaged', async () => {
  const narrow = createKubernetesGuard({ kubeconfig: await cluster.unlistingKubeconfig() });
  await expect(narrow.concerns((await newTray()).nodes)).rejects.toThrow('rbac.yaml');
  await expect(narrow.status('a', [tray('t1', 'no-such-name')])).rejects.toThrow('rbac.yaml');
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

  const unanswered = expect.stringContaining('was edited');
  expect(await guard.status('a', nodes)).toMatchObject([{ state: 'serving', unanswered }, { state: 'guarded' }]);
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
  await expect(statusWith(edited(/1:\d+/, `1:${await freePort()}`))).rejects.toThrow(/ECONNREFUSED/);
});

test('a status of 54,000 trays reads a few pages, and misses no node or pod past the first', async () => {
  const names = Array.from({ length: 510 }, (_, n) => `many-${String(n).padStart(3, '0')}`);
  const containers = [{ name: 'main', image: 'none' }];
  await cluster.createMany(
    'nodes',
    names.map((name) => ({ metadata: { name } })),
  );
  await cluster.createMany(
    'namespaces/default/pods',
    names.map((name) => ({ metadata: { name }, spec: { nodeName: name, containers } })),
  );
  const trays = Array.from({ length: 54_000 }, (_, n) => tray(`t${n}`, `${names[n] ?? `absent-${n}`}.example.com`));

  const own = createKubernetesGuard({ kubeconfig: cluster.kubeconfig });
  const before = await cluster.reads();
  const reports = await own.status('a', trays);
  expect((await cluster.reads()) - before).toBe(4);
  expect(reports.map(({ users }) => users[0].name)).toEqual(names);
  expect(await own.status('a', [trays[509]])).toEqual([reports[509]]);
});
