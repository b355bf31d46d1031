// A check that is a Slurm job, while another job waits for the same nodes throughout.
import { vi, beforeAll, afterAll, expect, test } from 'vitest';
import { writeFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Closers } from '../../src/server/closers.js';
import { writeDomains, switchOf } from '../support/domains.js';
import { reasonOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';
import { startSlurm } from './slurm.js';

const DOMAINS = ['pass', 'fail', 'hang', 'cancel', 'delete', 'killed'];
const SCRIPT = `#!/bin/sh
#SBATCH --output=/dev/null
name=\${SLURM_JOB_NODELIST%%-*}
echo "$SLURM_JOB_NODELIST" >>"ran-$name"
while [ ! -e "end-$name" ]; do sleep 0.2; done
exit "$(cat "end-$name")"
`;
const closers = new Closers();
let slurm, site, worker;
const startWorker = async () => (worker = await serve(site.siteFile, site.server.address));
const eventually = (check) => vi.waitFor(check, { timeout: 120_000, interval: 300 });
vi.setConfig({ testTimeout: 240_000, maxConcurrency: 10 });

beforeAll(async () => {
  closers.add((slurm = await startSlurm(DOMAINS.flatMap((name) => [`${name}-1`, `${name}-2`]))).stop);
  site = await startStack({
    worker: false,
    site({ dir }) {
      writeFileSync(join(dir, 'job.sbatch'), SCRIPT);
      const checks = [
        { name: 'nccl', sbatch: './job.sbatch', timeout: '25s' },
        { name: 'never', run: ['false'], after: ['power'] },
      ];
      return {
        inventory: writeDomains(dir, DOMAINS, 2),
        guards: [slurm.guard],
        checks,
        safeguard: { pollInterval: '500ms' },
      };
    },
  });
  closers.add(site.stop);
  await startWorker();
  closers.add(() => worker.stop());
}, 240_000);
afterAll(() => closers.close());

const ran = (name) =>
  readFileSync(join(site.dir, `ran-${name}`), 'utf8')
    .trim()
    .split('\n');
const end = (name, code) => writeFileSync(join(site.dir, `end-${name}`), String(code));
const checkJobs = (name) => slurm.run('squeue', '--noheader', `--nodelist=${name}-1`, '--format=%i');

/** Runs an update whose check is under way when `meanwhile` is called, and which ends in this state. */
async function check(name, state, meanwhile) {
  const letGo = site.sim.holdJob(`${name}-sw`);
  const id = await site.schedule(switchOf(name));
  await site.until(id, /waiting for RMS/);
  const intruder = await slurm.run('sbatch', '--parsable', `--nodelist=${name}-2`, '--time=1', '--wrap=true');
  letGo();
  await eventually(() => expect(ran(name)).toEqual([`${name}-[1-2]`]));
  const wait = () => expect(slurm.jobState(intruder)).resolves.toBe('PENDING');
  await meanwhile(id, wait);
  const status = await site.until(id, state, 200_000);

  expect(await slurm.run('scontrol', 'show', 'reservations')).not.toContain(id);
  expect(await slurm.run('squeue', '--noheader', '--format=%j')).not.toContain(id);
  if (state === 'Completed') await eventually(async () => expect(await slurm.jobState(intruder)).toBe('COMPLETED'));
  else {
    await wait();
    // Under an epilog, a node that was closed with a job on it shows as failed for a moment longer.
    for (const tray of [1, 2]) expect(await slurm.node(`${name}-${tray}`)).toMatch(/^(drained|fail)\|mnme/);
  }
  expect(status.audit.map(({ action }) => action)).not.toContain('opened');
  return reasonOf(status);
}

test.concurrent('it runs on the trays of the domain, and they return when it has passed', async () => {
  const reason = await check('pass', 'Completed', (_, wait) =>
    sleep(3000)
      .then(wait)
      .then(() => end('pass', 0)),
  );
  expect(reason).toMatch(/checked by nccl$/);
});

test.concurrent('they are held when it fails', async () => {
  expect(await check('fail', 'Held', () => end('fail', 1))).toContain('ended as FAILED');
});

test.concurrent('they are held when it hangs', async () => {
  expect(await check('hang', 'Held', () => undefined)).toContain('did not end in time');
});

test.concurrent('they are held when someone cancels it', async () => {
  expect(await check('cancel', 'Held', async () => slurm.run('scancel', await checkJobs('cancel')))).toContain(
    'CANCELLED',
  );
});

test.concurrent('nobody gets in when someone deletes its reservation', async () => {
  await check('delete', 'Held', async (id) => {
    const [name] = new RegExp(`mnme_check_${id}\\S+`).exec(await slurm.run('scontrol', 'show', 'reservations'));
    const remove = () => slurm.run('scontrol', 'delete', `reservationname=${name}`);
    await expect(remove()).rejects.toThrow('in use');
    // Until mnme has seen its job start, only that job protects the reservation.
    await eventually(async () =>
      expect(await slurm.run('scontrol', 'show', 'node', 'delete-2')).toMatch(/State=\S*(DRAIN|FAIL)/),
    );
    await slurm.run('scancel', await checkJobs('delete'));
    await eventually(() => remove().catch((error) => expect(error.message).toContain('invalid')));
  });
});

test('the next worker runs it again when one is killed', async () => {
  await check('killed', 'Completed', async (_, wait) => {
    await worker.stop();
    await startWorker();
    await eventually(() => expect(ran('killed')).toHaveLength(2));
    await wait();
    end('killed', 0);
  });
});
