import { vi, expect, test } from 'vitest';
import { switchOf } from '../support/domains.js';
import { nmx } from '../support/operator.js';
import { startSlurm } from './slurm.js';
import { describeSteering, DOMAINS, TRAYS } from './steering.js';

const OWN_WEIGHT = 70;
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 250 });

async function startCluster() {
  const blocks = DOMAINS.map((name) => [`${name}-1`, `${name}-2`]);
  const slurm = await startSlurm(TRAYS, { gpus: 8, blocks, weight: OWN_WEIGHT });
  const weights = async () =>
    [...(await slurm.run('scontrol', 'show', 'nodes')).matchAll(/ Weight=(\d+)/g)].map(([, weight]) => Number(weight));
  return {
    ...slurm,
    weights,
    steered: () => weights().then((all) => TRAYS.filter((_, at) => all[at] > 1000)),
    expectAsFound: async () => expect(await weights()).toEqual(TRAYS.map(() => OWN_WEIGHT)),
    async startJob(on?) {
      const options = ['--exclusive', '--time=3-0', ...(on ? [`--nodelist=${on}`] : [])];
      const id = await slurm.run('sbatch', '--parsable', ...options, '--wrap=exec sleep 900');
      await eventually(async () => expect(await slurm.jobState(id)).toBe('RUNNING'));
      return {
        node: await slurm.run('squeue', '--noheader', `--jobs=${id}`, '--format=%N'),
        end: () => slurm.run('scancel', id),
      };
    },
  };
}

describeSteering(startCluster, (rig) => {
  test("a steer outlasts a reconfigure, and someone else's weight outlasts the steer", async () => {
    const { site, cluster, steer, expectSteered } = rig();
    const id = await steer();
    await cluster.run('scontrol', 'reconfigure');
    await expectSteered('a-1', 'a-2');
    await cluster.run('scontrol', 'update', 'nodename=a-2', 'weight=500');
    await expectSteered('a-1', 'a-2');
    await site.cancel(id);
    await expectSteered();
    expect((await cluster.weights()).slice(0, 2)).toEqual([OWN_WEIGHT, 500]);
    await cluster.run('scontrol', 'update', 'nodename=a-2', `weight=${OWN_WEIGHT}`);
  });

  const reservations = () => rig().cluster.run('scontrol', '--oneliner', 'show', 'reservations');
  const expectNoBooking = () => eventually(async () => expect(await reservations()).toMatch(/^No reservations/));

  test('a start time is booked, so that only jobs that end in time run, and not even a terminate leaves it', async () => {
    const { site, cluster } = rig();
    const id = await site.schedule(switchOf('b'), [nmx], { startTime: new Date(Date.now() + 3_600_000) });
    await eventually(async () => expect(await reservations()).toMatch(new RegExp(`${id}.*Nodes=b-\\[1-2\\]`)));
    const submit = (minutes) =>
      cluster.run('sbatch', '--parsable', '--nodelist=b-1', `--time=${minutes}`, '--wrap=true');
    const [long, short] = [await submit(600), await submit(5)];
    await eventually(async () => expect(await cluster.jobState(short)).toBe('COMPLETED'));
    expect(await cluster.jobState(long)).toBe('PENDING');
    await site.temporal.workflow.getHandle(`maintenance-${id}`).terminate();
    await expectNoBooking();
    await eventually(async () => expect(await cluster.jobState(long)).toBe('COMPLETED'));
  });

  test('work that is booked for its start time begins then, and leaves no booking', async () => {
    const { site } = rig();
    const startTime = new Date(Date.now() + 6000);
    const id = await site.schedule(switchOf('c'), [nmx], { startTime });
    await eventually(async () => expect(await reservations()).toContain(id));
    await site.until(id, 'Completed');
    expect(site.sim.mutations('c-sw')[0].at).toBeGreaterThan(Number(startTime));
    await expectNoBooking();
  });
});
