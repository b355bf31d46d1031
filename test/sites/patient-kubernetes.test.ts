import { expect, onTestFinished, test } from 'vitest';
import { rolloutsOf, statesOf } from '../rollout/support.js';
import { switchOf, writeDomains } from '../support/domains.js';
import { eventually } from '../support/eventually.js';
import { PATIENT, reasonOf } from '../support/operator.js';
import { startStack } from '../support/stack.js';
import { startKubernetes } from './kubernetes.js';

const DOMAINS = ['a', 'b', 'c'];

test(
  'a patient rollout takes the domain with no pods first, and cordons no other meanwhile',
  { timeout: 300_000 },
  async () => {
    const cluster = await startKubernetes();
    onTestFinished(cluster.stop);
    await Promise.all(DOMAINS.flatMap((name) => [1, 2].map((tray) => cluster.addNode(`${name}-${tray}`))));
    const status = { startTime: new Date().toISOString() };
    await cluster.addPod('endless', 'a-1', { status });
    await cluster.addPod('limited', 'b-1', { status, spec: { activeDeadlineSeconds: 3 * 86_400 } });
    const site = await startStack({
      site: ({ dir }) => ({
        inventory: writeDomains(dir, DOMAINS, 2),
        guards: [{ kind: 'kubernetes', kubeconfig: cluster.kubeconfig, steers: false }],
      }),
    });
    onTestFinished(site.stop);
    const nodes = async () => JSON.parse(await cluster.kubectl('get', 'nodes', '-o=json')).items;
    const cordoned = async () =>
      (await nodes()).filter(({ spec }) => spec.unschedulable).map(({ metadata }) => metadata.name);
    const busyVersions = async () => (await nodes()).slice(0, 4).map(({ metadata }) => metadata.resourceVersion);
    const untouched = await busyVersions();

    const rollouts = rolloutsOf(site);
    const letGo = site.sim.holdJob('c-sw');
    const id = await rollouts.start(DOMAINS.map(switchOf), PATIENT);
    await eventually(() => expect(site.sim.mutations('c-sw')).toHaveLength(1));
    expect(await cordoned()).toEqual(['c-1', 'c-2']);
    letGo();
    const waiting = await rollouts.until(id, (now) =>
      /1 of 3 units done. Waiting for a cheaper moment/.test(reasonOf(now)),
    );
    expect(statesOf(waiting)).toEqual(['Scheduled', 'Scheduled', 'Completed']);
    expect([waiting.units[2].wave, await cordoned(), await busyVersions()]).toEqual([0, [], untouched]);

    await cluster.endPod('limited');
    await rollouts.until(id, ({ units }) => units[1].state === 'Completed');
    expect((await busyVersions()).slice(0, 2)).toEqual(untouched.slice(0, 2));
    await cluster.endPod('endless');
    await rollouts.until(id, 'Completed');
    expect([site.sim.mutations().map(({ node }) => node), await cordoned()]).toEqual([['c-sw', 'b-sw', 'a-sw'], []]);
  },
);
