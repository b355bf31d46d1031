// Each upload and activation, with its reply lost or its worker killed, both before and after the BMC has acted.
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { doneTo, historiesOf, install, packageIn, redfishSite, SECRET } from '../redfish/support.js';
import { reasonOf, stateOf } from '../support/operator.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

const WHOLE = ['firmware', 'bmc-reset', 'firmware', 'power-off', 'aux-cycle', 'power-on'];
const UPLOADS = 4;
const CASES = ['lost', 'killed'].flatMap((fault) =>
  WHOLE.flatMap((_, at) => ['before', 'after'].map((when) => ({ fault, at, when }))),
);

test(
  'no change is made twice, none succeeds without its version, and no host is left off in silence',
  { timeout: 240_000 },
  async () => {
    const bmcs = new Map();
    const site = await startStack({
      sim: {
        racks: 1,
        shape: { trays: CASES.length + 1, switches: 0, shelves: 0 },
        durations: { flash: 50, activation: 20 },
      },
      site: async (parts) => ({
        ...(await redfishSite(parts, bmcs, () => 'nvidia', {
          maxUploads: UPLOADS,
          unknownTimeout: '8s',
          pollInterval: '500ms',
        })),
        rms: undefined,
        safeguard: { pollInterval: '500ms' },
      }),
      worker: false,
    });
    onTestFinished(site.stop);
    const startWorker = async () => {
      const worker = await serve(site.siteFile, site.server.address, {
        args: ['--role', 'worker'],
        env: { MNME_LOG_LEVEL: 'debug' },
      });
      onTestFinished(async () => void (await worker.stop()));
      return worker;
    };
    const doomed = await startWorker();
    const images = join(site.dir, 'images');
    const work = [
      install([
        packageIn(images, { BMC: '2.0.0' }, 'bmc-reset'),
        packageIn(images, { 'HGX_FW_GPU_*': '2.0.0' }, 'aux-cycle'),
      ]),
    ];
    const [queued, ...nodes] = site.sim.rack('r1').trays;

    // A request that is to meet the kill gets no answer, so that one kill finds them all in flight.
    const struck = new Set();
    const begin = (chosen) => {
      const node = nodes[CASES.indexOf(chosen)];
      let requests = 0;
      bmcs.get(node.id).intercept = (_, act) => {
        if (requests++ !== chosen.at) return act();
        if (chosen.when === 'after') act();
        struck.add(chosen);
        return chosen.fault === 'killed' ? new Promise(() => {}) : undefined;
      };
      return site.schedule(node, work).then((id) => Object.assign(chosen, { node, id }));
    };
    const [last, ...stalling] = CASES.filter(({ fault, at }) => fault === 'killed' && WHOLE[at] === 'firmware');
    await Promise.all(CASES.filter((one) => one !== last && !stalling.includes(one)).map((one) => begin(one)));
    const hasEnded = (now) => ['Held', 'Completed', 'Failed'].includes(stateOf(now));
    await Promise.all(CASES.filter(({ fault }) => fault === 'lost').map(({ id }) => site.until(id, hasEnded, 120_000)));
    await expect.poll(() => struck.size).toBe(CASES.length - UPLOADS);
    await Promise.all(stalling.map((one) => begin(one)));
    await expect.poll(() => struck.size).toBe(CASES.length - 1);
    await begin(last);
    await expect.poll(() => struck.size).toBe(CASES.length);
    // Every slot is now taken, so this upload is still waiting for one at the kill.
    const queuedId = await site.schedule(queued, work);
    await site.until(queuedId, /asking the BMC to start/);

    await doomed.stop('SIGKILL');
    const successor = await startWorker();
    for (const { fault, at, when, node, id } of CASES) {
      const status = await site.until(id, hasEnded, 120_000);
      const found = {
        state: stateOf(status),
        done: doneTo(site.sim, node),
        gpus: bmcs.get(node.id).versionOf('HGX_FW_GPU_*'),
      };
      const expected =
        when === 'after'
          ? { state: 'Completed', done: WHOLE.join(' '), gpus: '2.0.0' }
          : { state: 'Held', done: WHOLE.slice(0, at).join(' ') };
      expect({ fault, at, when, ...found }).toMatchObject({ fault, at, when, ...expected });
      if (when === 'before') expect(reasonOf(status)).toContain('has an unknown outcome');
      if (node.power === 'off') expect(reasonOf(status)).toContain('after the host was powered off');
    }
    await site.until(queuedId, 'Completed');
    expect(doneTo(site.sim, queued)).toBe(WHOLE.join(' '));
    expect(
      checkRecord(site.sim.record, { held: CASES.filter(({ when }) => when === 'before').map(({ id }) => id) }),
    ).toEqual([]);
    expect(doomed.output() + successor.output() + (await historiesOf(site.temporal))).not.toMatch(SECRET);
  },
);
