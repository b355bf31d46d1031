// The Redfish updater and one simulated BMC, with no workflow between them.
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { createRedfishUpdater } from '../../src/drivers/updaters/redfish/updater.js';
import { startSimulatedSite } from '../../src/sim/site.js';
import { scratchDir } from '../support/scratch.js';
import { addBmc, doneTo, manifestOf, packageIn, PASSWORD } from './support.js';

export async function oneBmc(shape, { durations = {}, ...options } = {}) {
  const sim = await startSimulatedSite({ racks: 0, durations });
  onTestFinished(sim.close);
  const bmc = await addBmc(sim, 'server', shape);
  const node = {
    id: 'server',
    kind: 'compute',
    groups: [],
    updater: 'redfish',
    bmcIp: '127.0.0.1',
    bmcPort: bmc.port,
    bmcSha256: bmc.fingerprint,
  };
  const images = scratchDir();
  const credentials = { bmc: () => ({ username: 'root', password: PASSWORD }) };
  const updater = createRedfishUpdater({
    images,
    credentials,
    maxUploads: 2,
    pollIntervalMs: 1,
    verifyTimeoutMs: 900_000,
    acceptAnyCertificate: false,
    ...options,
  });
  const firmwareOf = (packages, force = false) => ({ manifest: manifestOf(packages), components: [], force });
  const plan = async (packages, force = false) =>
    (await updater.steps.plan([node], firmwareOf(packages, force))).get(node.id);

  /** Sends a step. `look` then tells how it stands, and `end` looks until it has an outcome. */
  async function send(packages, step, force = false) {
    const firmware = firmwareOf(packages, force);
    const snapshot = (await updater.steps.snapshot(node, firmware, step)).value;
    const sent = await updater.steps.submit(node, firmware, step, async () => {});
    const open = {
      step,
      snapshot,
      sentAt: Date.now(),
      jobId: sent.jobId,
      stage: { started: 'job', done: 'verify', unknown: 'lost' }[sent.kind],
    };
    const look = async () => {
      const progress = await updater.steps.follow(node, firmware, open);
      open.stage = progress.stage;
      return progress;
    };
    const end = async () => {
      if (!open.stage) return { outcome: sent.kind, detail: sent.error };
      for (const deadline = Date.now() + 30_000; ; await sleep(10)) {
        const progress = await look();
        if (progress.outcome || Date.now() > deadline) return progress;
      }
    };
    return { sent, open, look, end };
  }

  /** Takes the steps in turn. It returns the last one's end, or with `upTo` sends that one and returns it. */
  async function install(packages, { force = false, upTo = undefined } = {}) {
    const planned = await plan(packages, force);
    if (!planned.ok) throw new Error(planned.error);
    let ending;
    for (const step of planned.value.steps) {
      const sending = await send(packages, step, force);
      if (upTo && step.title.startsWith(upTo)) return sending;
      ending = await sending.end();
      if (ending.outcome !== 'succeeded') break;
    }
    return ending;
  }

  const pack = (expect, activate, rest = {}) => packageIn(images, expect, activate, rest);
  const power = async (as = node) => (await updater.powerStates([as])).get(as.id);
  return {
    sim,
    bmc,
    tree: bmc.machine.tree,
    node,
    images,
    updater,
    firmwareOf,
    pack,
    plan,
    send,
    install,
    power,
    done: () => doneTo(sim, node),
  };
}
