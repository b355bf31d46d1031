// Whether a receiver of notices that is in trouble slows operations.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { NOTICE_TYPES } from '../src/core/notices/notice.js';
import { firmware } from '../test/support/operator.js';
import { startReceiver } from '../test/support/receiver.js';
import { compare, latency } from './figure.js';
import { withRig } from './rig.js';

export async function notices(runs) {
  const dir = mkdtempSync(join(tmpdir(), 'mnme-bench-'));
  const receiver = await startReceiver(dir);
  const site = { notify: [receiver.entry('json', NOTICE_TYPES)], safeguard: { pollInterval: '1s' } };
  return withRig({ sim: { racks: 1 }, site }, async ({ sim, schedule, completed }) => {
    let sent = 0;
    const operation = async () => completed(await schedule(sim.racks[0].trays[0], [firmware(`2.0.${++sent}`)]));
    const timeWhile = (mood) => () => ((receiver.mood = mood), latency(11, operation));
    await timeWhile('well')();
    const figures = [];
    for (const mood of ['down', 'slow', 'failing']) {
      const times = await compare(runs, timeWhile(mood), timeWhile('well'));
      if (!receiver.turnedAway.has(mood)) throw new Error(`no notice met a receiver that is ${mood}`);
      figures.push({ name: `One operation, receiver ${mood}; receiver well`, unit: 'ms', ...times, atMost: 1.2 });
    }
    return figures;
  }).finally(() => (receiver.close(), rmSync(dir, { recursive: true })));
}
