// Whether `mnme drift` grows in step with the site, as a user runs it, and how much memory it takes.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { manifestFor } from '../src/sim/site.js';
import { MNME } from '../test/support/cli.js';
import { median } from './figure.js';
import { peakMiB, withRig } from './rig.js';
import { racksFor } from './site-size.js';

/** Every node has drifted, which makes the longest answer. */
function measure(nodes, runs) {
  const manifests = { firmware: 'manifest.json', nvos: 'manifest.json' };
  return withRig({ sim: { racks: racksFor(nodes) }, site: { manifests } }, async ({ serve }) => {
    const [site, address] = ['--site', '--listen'].map((flag) => serve.spawnargs[serve.spawnargs.indexOf(flag) + 1]);
    writeFileSync(join(site, '../manifest.json'), manifestFor('2.0.0'));
    const seconds = [];
    let commandMiB = 0;
    for (let run = 0; run < runs; run++) {
      const startedAt = performance.now();
      const command = spawn(process.execPath, [MNME, 'drift', '--json', '--api', address], {
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      // The output is far larger than a pipe, so the command is still alive, and past its peak, when it begins.
      await once(command.stdout, 'readable');
      commandMiB = Math.max(commandMiB, peakMiB(command));
      const output = await text(command.stdout);
      seconds.push((performance.now() - startedAt) / 1000);
      const drifted = JSON.parse(output).nodes.filter(({ state }) => state === 'drifted').length;
      if (drifted < nodes) throw new Error(`only ${drifted} of ${nodes} nodes were found to have drifted`);
    }
    return { seconds: median(seconds), commandMiB, serveMiB: peakMiB(serve) };
  });
}

export async function drift(runs) {
  const [small, large] = [await measure(10_000, runs), await measure(100_000, runs)];
  const memory = (name, value) => ({ name: `drift: ${name}; 1 GiB`, unit: 'MiB', value, baseline: 1024, atMost: 1 });
  return [
    { name: 'drift on 100,000 nodes; on 10,000', unit: 's', value: large.seconds, baseline: small.seconds, atMost: 12 },
    memory("the server's peak", large.serveMiB),
    memory("the command's peak", large.commandMiB),
  ];
}
