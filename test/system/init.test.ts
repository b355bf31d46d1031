import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { mnme } from '../support/cli.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { fileGuard } from './file-site.js';

test('a NetBox export and a topology.conf lead through init and doctor to a plan', async () => {
  const site = await startStack({
    async site({ dir }) {
      const files = ['--inventory', 'examples/netbox/devices.csv', '--topology', 'examples/netbox/topology.conf'];
      expect((await mnme(['init', ...files, '--output', join(dir, 'first.yaml')])).code).toBe(0);
      expect((await mnme(['nodes', '--site', join(dir, 'first.yaml')])).stdout).toMatch(
        /^gpu-a3-01 +compute +A3 +nvl2/m,
      );
      const { inventory } = parse(readFileSync(join(dir, 'first.yaml'), 'utf8'));
      return { inventory: { nico: undefined, ...inventory }, guards: [fileGuard(dir, 'only').config] };
    },
  });
  onTestFinished(site.stop);
  const doctor = await mnme(['doctor', '--site', site.siteFile]);
  expect(doctor.stdout).toMatch(/^ok +inventory +8 nodes in 3 racks; left out: 1 Switch, 1 Login Server/m);
  expect(doctor.code).toBe(0);

  const plan = await mnme([
    'plan',
    'nvsw-a2-01',
    '--firmware',
    'examples/firmware.json',
    '--json',
    '--api',
    site.apiAddress,
  ]);
  expect(
    JSON.parse(plan.stdout)
      .nodes.map(({ node }) => node.id)
      .sort(),
  ).toEqual(['gpu-a2-01', 'gpu-a3-01', 'nvsw-a2-01', 'nvsw-a3-01']);
});

test("a role's number of GPUs goes from init to the plan and the operation", async () => {
  const site = await startStack({
    async site({ dir }) {
      const files = ['--inventory', 'examples/netbox/devices.csv', '--topology', 'examples/netbox/topology.conf'];
      const role = ['--gpus', 'GPU Tray=6', '--updater', 'GPU Tray=rms'];
      expect((await mnme(['init', ...files, ...role, '--output', join(dir, 'first.yaml')])).code).toBe(0);
      const { inventory } = parse(readFileSync(join(dir, 'first.yaml'), 'utf8'));
      return { inventory: { nico: undefined, ...inventory }, guards: [fileGuard(dir, 'only').config] };
    },
  });
  onTestFinished(site.stop);
  const request = { scope: { switchIds: ['nvsw-a1-01'] }, activities: [firmware()] };
  expect(await site.api.planMultiNodeMaintenance({ request })).toMatchObject({ trays: 2, gpus: 12 });
  expect(await site.api.planRollout({ rollout: { request } })).toMatchObject({ trays: 2, gpus: 12 });
  const done = await site.until(await site.schedule({ id: 'gpu-a1-01', kind: 'compute' }), 'Completed');
  expect(done.results).toMatchObject([{ gpus: 6 }]);
});
