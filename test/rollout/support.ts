import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { manifestFor } from '../../src/sim/site.js';
import { mnme, MNME } from '../support/cli.js';
import { firmware, scopeOf, stateOf } from '../support/operator.js';

/** What an operator does with rollouts through the API, in few words. */
export function rolloutsOf({ api }) {
  const get = (value) => api.getRollout({ rolloutId: { value } });
  const order = (rpc) => (value) => api[rpc]({ rolloutId: { value }, reason: 'a test' });
  return {
    get,
    pause: order('pauseRollout'),
    resume: order('resumeRollout'),
    abort: order('abortRollout'),

    async start(
      targets,
      { drain, unit, soakSeconds, pauseAfterCanary, options, ...pace }: Record<string, unknown> = {},
      request = {},
    ) {
      const sent = { request: { scope: scopeOf(targets), activities: [firmware()], ...request }, ...pace };
      const more = { drain, unit, soakSeconds, pauseAfterCanary, options };
      const started = Object.values(more).some(Boolean)
        ? api.startRolloutWithOptions({ rollout: sent, ...more })
        : api.startRollout(sent);
      return (await started).rolloutId.value;
    },

    /** Waits for a state, or for a test of the status. It fails if the rollout ends first. */
    async until(value, wanted) {
      let last;
      for await (last of api.watchRollout({ rolloutId: { value } })) {
        if (typeof wanted === 'function' ? wanted(last) : stateOf(last) === wanted) return last;
      }
      expect.fail(`waited for ${wanted}, but it ended as ${stateOf(last)}: ${last.status.stateReason.outcomeMsg}`);
    },
  };
}

export const statesOf = ({ units }) => units.map(({ state, skipped }) => (skipped ? 'skipped' : state));

/** The operations that marked a node of this rack, by the site's record. */
export function drainsOf(sim, rack) {
  const ids = new Set(rack.nodes.map(({ id }) => id));
  const marks = sim.record.filter(({ type, node }) => type === 'mark-placed' && ids.has(node));
  return [...new Set(marks.map(({ operation }) => operation))];
}

export const versionsIn = (sim, rack) => [...new Set(rack.nodes.map(({ id }) => sim.firmwareOf(id)))];

/** Pastes the command that a rollout's status prints into a shell at a terminal, and says yes. Returns the new rollout. */
export async function goBackFrom({ dir, apiAddress }, id, version = '1.0.0', earlier = manifestFor(version)) {
  const env = { MNME_API: apiAddress };
  const { stdout } = await mnme(['rollout', 'status', id], { env });
  const [printed] = /mnme rollout --changed-by .*/.exec(stdout) ?? expect.fail(`no command in: ${stdout}`);
  const manifest = join(dir, `earlier-${id}.json`);
  writeFileSync(manifest, earlier);
  const line = `mnme() { "$NODE" "$MNME" "$@"; }; ${printed.replaceAll('EARLIER_MANIFEST', manifest)}`;
  const terminal = spawn('script', ['--quiet', '--return', '--command', line, '/dev/null'], {
    env: { ...process.env, ...env, NO_COLOR: '1', SHELL: '/bin/sh', NODE: process.execPath, MNME },
  });
  let shown = '';
  terminal.stdout.on('data', (text) => {
    const wasAsked = shown.includes('[y/N]');
    shown += text;
    if (!wasAsked && shown.includes('[y/N]')) terminal.stdin.write('y\n');
  });
  const [code] = await once(terminal, 'close');
  expect(code, shown).toBe(0);
  return { printed, shown, id: /mnme watch ([\da-f-]{36})/.exec(shown)[1] };
}

/** The ids of those of these racks' nodes that were sent this version, once for each time, by the site's record. */
export function flashedTo(sim, racks, version) {
  const flashed = sim.mutations().flatMap((change) => (change.version === version ? change.node : []));
  return racks.flatMap((rack) => rack.nodes).flatMap(({ id }) => flashed.filter((node) => node === id));
}
