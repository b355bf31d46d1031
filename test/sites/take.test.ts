// Hands on a rack, on a real Slurm that has a job waiting for it.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { startCheck } from '../support/check.js';
import { mnme } from '../support/cli.js';
import { firmware } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startSlurm } from './slurm.js';

const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 500 });

test('a taken domain blocks its switch and its shelves, outlasts its time, and returns when it is given back', async (context) => {
  const hosts = [1, 2, 3, 4].map((n) => `gpu-r1-0${n}`);
  const [slurm, check] = await Promise.all([startSlurm(hosts), startCheck(() => undefined)]);
  context.onTestFinished(() => (check.stop(), slurm.stop()));
  const site = await startStack({
    site({ dir }) {
      cpSync('examples/nodes.csv', join(dir, 'nodes.csv'));
      return {
        inventory: { nico: undefined, file: 'nodes.csv' },
        guards: [{ kind: 'slurm', conf: slurm.conf }],
        safeguard: { pollInterval: '1s' },
        checks: [check.config],
      };
    },
  });
  context.onTestFinished(site.stop);
  const cli = (...args) => mnme([...args, '--api', site.apiAddress]);

  const running = await slurm.startJob(hosts[0]);
  let isSafe = false;
  const taking = cli('take', 'r1-s1', '--for', '2s', '--reason', 'a cable', '--yes', '--wait').finally(
    () => (isSafe = true),
  );
  await eventually(async () => expect(await slurm.node(hosts[0])).toMatch(/^failing\|mnme v1/));
  const pending = await slurm.run('sbatch', '--parsable', `--nodelist=${hosts[0]}`, '--wrap=exec sleep 300');
  expect(isSafe).toBe(false);
  await slurm.run('scancel', running);
  const { code, stdout } = await taking;
  const id = stdout.trim();
  expect([code, await slurm.node(hosts[0])]).toEqual([0, expect.stringMatching(/^drained/)]);

  const flash = await site.schedule({ id: 'r1-s1', kind: 'switch' });
  const bypass = { dangerSkipConflictExclusion: true, reason: 'in a hurry' };
  const shelf = await site.schedule({ id: 'r1-p1', kind: 'power_shelf' }, [firmware()], bypass);
  await site.until(id, 'Held');
  await site.until(flash, /which is held/);
  await site.until(shelf, new RegExp(`waiting for operation ${id} to end its work`));
  expect([site.sim.mutations(), check.runs, await slurm.jobState(pending)]).toEqual([[], [], 'PENDING']);
  await site.abort(shelf);
  await site.until(shelf, 'Cancelled');

  expect((await cli('give-back', id)).code).toBe(0);
  await site.until(id, 'Completed');
  expect(check.runs[0]).toMatchObject({ operationId: id, passed: expect.arrayContaining(['r1-s1', 'r1-t1']) });
  // The job and the flash race for the domain, and both get it.
  await eventually(async () => expect(await slurm.jobState(pending)).toBe('RUNNING'));
  await slurm.run('scancel', pending);
  await site.until(flash, 'Completed');
}, 300_000);
