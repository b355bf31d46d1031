import { beforeAll, afterAll, test, expect } from 'vitest';
import { createKubernetesGuard } from '../../src/drivers/guards/kubernetes/index.js';
import { startKubernetes } from './kubernetes.js';

const [SENTINEL, SKIP, STATE] = [
  'nvsentinel.dgxc.nvidia.com/managed',
  'nvidia.com/gpu-driver-upgrade.skip',
  'nvidia.com/gpu-driver-upgrade-state',
];
let cluster, guard;
beforeAll(async () => {
  cluster = await startKubernetes();
  guard = createKubernetesGuard({ kubeconfig: cluster.kubeconfig });
});
afterAll(() => cluster?.stop());

const label = (name, ...pairs) => cluster.kubectl('label', '--overwrite', 'node', name, ...pairs);
const labelsOn = async (name) =>
  [SENTINEL, SKIP].map(
    (
      (labels) => (key) =>
        labels[key]
    )((await cluster.get('node', name)).metadata.labels),
  );
const trayOf = async (id) => (await cluster.addNode(id), [{ id, kind: 'compute' }]);

test.for([
  ['none', [], [], [undefined, undefined]],
  ['the site’s own', [`${SENTINEL}=true`, `${SKIP}=true`], [], ['true', 'true']],
  ['one that is changed meanwhile', [], [`${SKIP}=false`], [undefined, 'false']],
])('labels keep the neighbours off, and only ours are undone, with %s', async ([, before, meanwhile, after]) => {
  const trays = await trayOf(`labels-${before.length}-${meanwhile.length}`);
  const [{ id }] = trays;
  if (before.length > 0) await label(id, ...before);
  for (const owner of ['one', 'two']) await guard.guard(owner, trays);
  await guard.release('one', trays);
  expect(await labelsOn(id)).toEqual(['false', 'true']);
  if (meanwhile.length > 0) await label(id, ...meanwhile);
  await guard.release('two', trays);
  expect(await labelsOn(id)).toEqual(after);
});

test("a node that the operator's upgrade has taken is neither worked on nor opened until it is done", async () => {
  const trays = await trayOf('upgrading');
  await guard.guard('one', trays);
  await label('upgrading', `${STATE}=pod-restart-required`);
  await guard.release('one', trays);
  expect(await cluster.isCordoned('upgrading')).toBe(true);
  expect(await guard.status('one', trays)).toMatchObject([
    { state: 'draining', marked: true, blocker: expect.stringContaining('GPU Operator') },
  ]);
  await label('upgrading', `${STATE}=upgrade-done`, 'dgxc.nvidia.com/nvsentinel-state=remediation-succeeded');
  await guard.release('one', trays);
  expect(await cluster.isCordoned('upgrading')).toBe(false);
  expect((await guard.concerns(trays)).map(({ detail }) => detail)).toEqual(
    [/^NVSentinel/, /^the GPU Operator/].map((start) => expect.stringMatching(start)),
  );
});
