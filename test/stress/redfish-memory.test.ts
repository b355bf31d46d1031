// It sends 40 GB over loopback, so CI leaves it out.
import { createHash } from 'node:crypto';
import { createReadStream, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { expect, onTestFinished, test } from 'vitest';
import { checkRecord } from '../../src/sim/checker.js';
import { doneTo, historiesOf, manifestOf, packageIn, redfishSite, SECRET } from '../redfish/support.js';
import { mnme } from '../support/cli.js';
import { serve } from '../support/running.js';
import { startStack } from '../support/stack.js';

test.for([
  [200, 200],
  [2, 1000],
])(
  'a rollout over %i BMCs with an image of %i MB keeps mnme serve under 600 MiB',
  { timeout: 1_800_000 },
  async ([servers, megabytes]) => {
    const bmcs = new Map();
    const racks = Math.ceil(servers / 10);
    const site = await startStack({
      sim: {
        racks,
        shape: { trays: servers / racks, switches: 0, shelves: 0 },
        durations: { flash: 500, activation: 200 },
      },
      site: async (parts) => ({
        ...(await redfishSite(parts, bmcs, () => 'ami', { pollInterval: '2s' })),
        rms: undefined,
        safeguard: { pollInterval: '2s' },
      }),
      worker: false,
    });
    onTestFinished(site.stop);
    const one = packageIn(join(site.dir, 'images'), { BMC: '2.0.0' }, 'bmc-reset');
    const [image, hash] = [join(site.dir, 'images', one.file), createHash('sha256')];
    truncateSync(image, megabytes * 1e6);
    await pipeline(createReadStream(image), hash);
    const manifest = join(site.dir, 'manifest.json');
    writeFileSync(manifest, manifestOf({ ...one, sha256: hash.digest('hex') }));

    const served = await serve(site.siteFile, site.server.address);
    onTestFinished(async () => void (await served.stop()));
    const rollout = await mnme([
      'rollout',
      '--all-racks',
      '--firmware',
      manifest,
      '--wave-size',
      '20',
      '--yes',
      '--watch',
      '--api',
      served.address,
    ]);
    const peakMiB = Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${served.pid}/status`, 'utf8'))[1]) / 1024;
    console.log(`mnme serve peaked at ${Math.round(peakMiB)} MiB`);

    expect(rollout.code, rollout.stdout + rollout.stderr).toBe(0);
    const outcomes = [...bmcs].map(([id, bmc]) => [
      doneTo(site.sim, { id }),
      bmc.versionOf('BMC'),
      bmc.updates.taken[0].bytes > megabytes * 1e6,
    ]);
    expect(outcomes).toEqual(Array(servers).fill(['firmware bmc-reset', '2.0.0', true]));
    expect(checkRecord(site.sim.record)).toEqual([]);
    expect(served.output() + rollout.stdout + rollout.stderr + (await historiesOf(site.temporal))).not.toMatch(SECRET);
    expect(peakMiB).toBeLessThan(600);
  },
);
