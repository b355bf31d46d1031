// The Helm chart on a real API server that enforces RBAC. No kubelet runs, so no pod does.
import { beforeAll, afterAll, expect, test } from 'vitest';
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { stringify } from 'yaml';
import { serveCommand } from '../../src/cli/serve.js';
import { readSiteFile } from '../../src/config/site-file.js';
import { createKubernetesGuard } from '../../src/drivers/guards/kubernetes/index.js';
import { program } from './install.js';
import { startKubernetes } from './kubernetes.js';

const VALUES = {
  image: 'mnme:test',
  tlsSecret: 'tls',
  storeSecret: 'store',
  site: {
    inventory: { file: 'nodes.csv' },
    rms: { address: '127.0.0.1:8801', insecure: true },
    credentials: { bmc: { username: 'admin', passwordFile: '/etc/mnme-secrets/bmc' } },
    guards: [{ kind: 'kubernetes' }],
    api: { admins: ['alice'] },
  },
  files: { 'nodes.csv': 'id,kind\ntray,compute\n' },
};
let cluster;
beforeAll(async () => void (cluster = await startKubernetes()));
afterAll(() => cluster?.stop());

function install(values) {
  writeFileSync(join(cluster.dir, 'values.yaml'), stringify(values));
  const flags = ['--kubeconfig', cluster.adminKubeconfig, '--values', join(cluster.dir, 'values.yaml')];
  return promisify(execFile)(program('helm'), ['install', 'fleet', 'deploy/helm/mnme', ...flags]);
}

test('the chart needs a store, and its pods get a site file and flags that mnme takes', async () => {
  await expect(install({ ...VALUES, storeSecret: '' })).rejects.toThrow('pods share the record');
  await install(VALUES);
  writeFileSync(join(cluster.dir, 'site.yaml'), (await cluster.get('configmap', 'fleet')).data['site.yaml']);
  expect(readSiteFile(join(cluster.dir, 'site.yaml')).api).toMatchObject({
    admins: ['alice'],
    tls: { key: '/etc/mnme-tls/tls.key' },
  });
  for (const role of ['api', 'worker']) {
    const [, ...args] = (await cluster.get('deployment', `fleet-${role}`)).spec.template.spec.containers[0].args;
    const command = serveCommand();
    expect([command.parseOptions(args), command.opts().role]).toEqual([{ operands: [], unknown: [] }, role]);
  }
});

test("the guard works under the chart's own role, which allows nothing more", async () => {
  const guard = createKubernetesGuard({
    kubeconfig: cluster.kubeconfigFor('fleet', await cluster.kubectl('create', 'token', 'fleet')),
  });
  const trays = [{ id: 'tray', kind: 'compute' }];
  await cluster.addNode('tray');
  await cluster.addPod('train', 'tray');
  await guard.guard('one', trays);
  await guard.evict('one', trays);
  expect([await cluster.isCordoned('tray'), (await cluster.get('pod', 'train')).metadata.deletionTimestamp]).toEqual([
    true,
    expect.any(String),
  ]);
  await guard.release('one', trays);
  expect(await cluster.isCordoned('tray')).toBe(false);
  await expect(cluster.kubectl('delete', 'node', 'tray', '--as=system:serviceaccount:default:fleet')).rejects.toThrow(
    'Forbidden',
  );
});
