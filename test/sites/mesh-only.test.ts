import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startEmbeddedTemporal } from '../../src/server/dev/embedded-temporal.js';
import { mnme } from '../support/cli.js';
import { serve } from '../support/running.js';
import { scratchDir } from '../support/scratch.js';

test('a site that is only a mesh is served and checked, and refuses maintenance', async () => {
  const dir = scratchDir();
  const site = join(dir, 'site.yaml');
  // The mesh's own files are left out, so that no rank's address is ever dialled.
  writeFileSync(site, 'guards: [{ kind: mesh, config: absent.json, nodes: [a, b, c, d] }]');
  const temporal = await startEmbeddedTemporal({ dataDir: dir });
  onTestFinished(() => temporal.stop());
  const served = await serve(site, temporal.address);
  onTestFinished(async () => void (await served.stop()));

  const { nodes } = JSON.parse((await mnme(['nodes', '--site', site, '--json'])).stdout);
  expect(nodes.map(({ id }) => id)).toEqual(['a', 'b', 'c', 'd']);
  const doctor = await mnme(['doctor', '--site', site, '--json']);
  const failed = doctor.stdout.match(/"check": "[^"]+"(?=,\s+"status": "failure")/g);
  expect(failed).toEqual(['"check": "guard mesh"']);

  for (const command of ['plan', 'schedule', 'rollout']) {
    const yes = command === 'plan' ? [] : ['--yes'];
    const { code, stderr } = await mnme([command, 'a', '--power', ...yes, '--api', served.address]);
    expect([code === 0, stderr]).toEqual([false, expect.stringContaining('only supervises a mesh')]);
  }
  expect(served.log().filter(({ msg, rpc }) => !rpc && /RMS|inventory/.test(msg))).toEqual([]);
});
