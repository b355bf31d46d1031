// A real Prometheus and Alertmanager, and a node condition on a real Kubernetes, each start a remedy.
import { beforeAll, afterAll, expect, test } from 'vitest';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { freePort } from '../../src/drivers/free-port.js';
import { Closers } from '../../src/server/closers.js';
import { doneTo } from '../redfish/support.js';
import { startCheck } from '../support/check.js';
import { writeDomains } from '../support/domains.js';
import { eventually } from '../support/eventually.js';
import { startStack } from '../support/stack.js';
import { daemons } from './daemons.js';
import { MONITORING } from './install.js';
import { startKubernetes } from './kubernetes.js';

const NAMES = ['alert', 'silenced', 'hidden', 'condition'];
const closers = new Closers();
const failing = new Set();
let site, cluster, alertmanager;

async function startMonitoring() {
  const { dir, start, ready, stop } = daemons();
  closers.add(stop);
  const exporter = createServer((_, response) =>
    response.end([...failing].map((host) => `DCGM_EXP_XID_ERRORS_COUNT{Hostname="${host}",xid="79"} 1\n`).join('')),
  );
  await once(exporter.listen(0, '127.0.0.1'), 'listening');
  closers.add(() => exporter.close().closeAllConnections());
  const write = (name, content) => writeFileSync(join(dir, name), stringify(content));
  const address = `127.0.0.1:${await freePort()}`;
  const rule = {
    alert: 'GpuXid',
    expr: 'DCGM_EXP_XID_ERRORS_COUNT > 0',
    labels: { severity: 'critical' },
    annotations: { summary: 'XID {{ $labels.xid }}' },
  };
  write('rules.yml', { groups: [{ name: 'gpu', rules: [rule] }] });
  write('alertmanager.yml', { route: { receiver: 'none' }, receivers: [{ name: 'none' }] });
  write('prometheus.yml', {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: ['rules.yml'],
    alerting: { alertmanagers: [{ static_configs: [{ targets: [address] }] }] },
    scrape_configs: [{ job_name: 'dcgm', static_configs: [{ targets: [`127.0.0.1:${exporter.address().port}`] }] }],
  });
  // Debian's build looks for its templates where the package would put them.
  const overlay =
    'mount -t overlay -o "lowerdir=$0/usr/share:/usr/share" overlay /usr/share && exec "$0/usr/bin/prometheus-alertmanager" "$@"';
  const flags = ['--config.file=alertmanager.yml', '--storage.path=silences', '--cluster.listen-address='];
  start('unshare', ['--mount', 'sh', '-c', overlay, MONITORING, ...flags, `--web.listen-address=${address}`]);
  start(join(MONITORING, 'usr/bin/prometheus'), [
    '--config.file=prometheus.yml',
    '--storage.tsdb.path=data',
    '--web.listen-address=127.0.0.1:0',
  ]);
  await ready(() => fetch(`http://${address}/-/ready`));
  return `http://${address}`;
}

beforeAll(async () => {
  [cluster, alertmanager] = await Promise.all([startKubernetes(), startMonitoring()]);
  closers.add(cluster.stop);
  for (const name of NAMES) await cluster.addNode(`${name}-1`);
  const check = await startCheck(() => undefined);
  closers.add(check.stop);
  site = await startStack({
    site: ({ dir }) => ({
      inventory: writeDomains(dir, NAMES, 1),
      guards: [{ kind: 'kubernetes', kubeconfig: cluster.kubeconfig, conditions: ['SysLogsXIDError'] }],
      health: [{ kind: 'alertmanager', url: alertmanager, nodeLabel: 'Hostname', match: { severity: 'critical' } }],
      checks: [check.config],
      remediation: {
        rules: [{ name: 'bus', when: { reason: ['XID 79', 'ErrorCode 79'] }, try: ['restart'] }],
        settle: '2s',
      },
      safeguard: { pollInterval: '500ms', returnTimeout: '10s' },
    }),
  });
  closers.add(site.stop);
});
afterAll(() => closers.close());

const comesTo = (id, outcome) =>
  eventually(async () =>
    expect((await site.api.getRemediation()).remedies.find(({ nodeId }) => nodeId === id)?.outcome).toBe(outcome),
  );
const restarted = (id) => eventually(() => expect(doneTo(site.sim, { id })).toBe('power-off power-on'));
async function silence(value) {
  const times = { startsAt: new Date(), endsAt: new Date(Date.now() + 3_600_000) };
  const body = JSON.stringify({
    matchers: [{ name: 'Hostname', value, isRegex: false }],
    createdBy: 'a test',
    comment: 'a test',
    ...times,
  });
  const headers = { 'content-type': 'application/json' };
  expect((await fetch(`${alertmanager}/api/v2/silences`, { method: 'POST', headers, body })).status).toBe(200);
}

test.concurrent('an alert starts a remedy, and one for an unknown host is counted', async () => {
  failing.add('Alert-1.example.com').add('nobody');
  await restarted('alert-1');
  failing.delete('Alert-1.example.com');
  await comesTo('alert-1', 'mended');
  expect(await cluster.isCordoned('alert-1')).toBe(false);
  expect((await site.api.getRemediation()).strayAlerts).toEqual(['GpuXid on nobody']);
});

test.concurrent('a silence stops a remedy that has not begun', async () => {
  await cluster.addPod('train', 'silenced-1');
  failing.add('silenced-1');
  await eventually(async () => expect(await cluster.isCordoned('silenced-1')).toBe(true));
  await silence('silenced-1');
  await comesTo('silenced-1', 'called-off');
  expect([await cluster.isCordoned('silenced-1'), doneTo(site.sim, { id: 'silenced-1' })]).toEqual([false, '']);
});

test.concurrent('an alert that is only silenced has not gone', async () => {
  failing.add('hidden-1');
  await restarted('hidden-1');
  await silence('hidden-1');
  await comesTo('hidden-1', 'held');
});

test.concurrent('a node condition starts a remedy', async () => {
  const message = 'ErrorCode:79 PCI:0000:0f:00 GPU has fallen off the bus Recommended Action=RESTART_BM;';
  const set = (status) =>
    cluster.setStatus('node', 'condition-1', {
      conditions: [
        { type: 'Ready', status: 'True' },
        { type: 'SysLogsXIDError', status, message },
      ],
    });
  await set('True');
  await restarted('condition-1');
  await set('False');
  await comesTo('condition-1', 'mended');
});
