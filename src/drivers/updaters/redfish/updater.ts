import pMap from 'p-map';
import { moveOf } from '../../../core/redfish/steps.js';
import { Refusal } from '../../../core/refusal.js';
import type { Reading, Step, Submission } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { messageOf } from '../../../core/text.js';
import type { Firmware, Leave, ServerUpdater, PowerOrder } from '../updater.js';
import type { Bmc } from './bmc.js';
import { Connections, type ConnectionOptions } from './connections.js';
import { discover, type Layout } from './discover.js';
import { Images } from './images.js';
import { Installer } from './installer.js';
import { sendReset, unsent } from './mutations.js';
import { readPower } from './reads.js';
import { findRunningUpdate } from './tasks.js';
import { BmcError, originOf } from './transport.js';
import { UploadSlots } from './upload-slots.js';

export interface RedfishOptions extends ConnectionOptions {
  /** The folder of firmware images. */
  images?: string;
  maxUploads: number;
  pollIntervalMs: number;
  verifyTimeoutMs: number;
}

export const BMCS_AT_ONCE = 32;
/** After this the workflow is asked again, which may have been aborted meanwhile. */
const SLOT_PATIENCE_MS = 10 * 60_000;
/** What RMS allows a BMC after a cycle of standby power. */
const SETTLE_MS = 3 * 60_000;
const LAYOUT_KEPT_MS = 60_000;

/** Firmware, versions and power, through each server's own BMC. */
export function createRedfishUpdater(options: RedfishOptions): ServerUpdater {
  const connections = new Connections(options);
  const slots = new UploadSlots(options.maxUploads);
  const workshop = { images: new Images(options.images), settleMs: Math.min(SETTLE_MS, options.verifyTimeoutMs / 3) };
  const layouts = new Map<string, { layout: Layout; at: number }>();

  /** `mayReuse`: what was discovered a moment ago will do. `restarting`: our own work may have the BMC down. */
  async function reach(node: SiteNode, { mayReuse = false, restarting = false } = {}): Promise<[Bmc, Layout]> {
    const bmc = connections.open(node, restarting ? 5 * options.pollIntervalMs : undefined);
    const kept = layouts.get(originOf(node));
    if (mayReuse && kept && Date.now() - kept.at < LAYOUT_KEPT_MS) return [bmc, kept.layout];
    const layout = await discover(bmc);
    layouts.set(originOf(node), { layout, at: Date.now() });
    return [bmc, layout];
  }

  async function installerFor(
    node: SiteNode,
    firmware: Firmware,
    how?: Parameters<typeof reach>[1],
  ): Promise<Installer> {
    return new Installer(...(await reach(node, how)), firmware, workshop);
  }

  async function submit(node: SiteNode, firmware: Firmware, step: Step, leave: Leave): Promise<Submission> {
    const { action, isLater: restarting } = moveOf(step);
    const isUpload = action === 'upload';
    const giveBack = isUpload ? await slots.take(SLOT_PATIENCE_MS) : undefined;
    if (isUpload && !giveBack) return { kind: 'not-started', error: 'it is waiting for other uploads to end' };
    try {
      return await (await installerFor(node, firmware, { mayReuse: !isUpload, restarting })).submit(step, leave);
    } catch (error) {
      // A BMC that is still starting may describe only a part of itself.
      return restarting && !isUpload ? { kind: 'not-started', error: messageOf(error) } : unsent(error);
    } finally {
      giveBack?.();
    }
  }

  async function setPower(node: SiteNode, order: PowerOrder, leave: Leave | undefined): Promise<Submission> {
    const [bmc, layout] = await reach(node);
    const state = order === 'on' ? 'on' : 'off';
    if ((await readPower(bmc, layout)) === state) return { kind: 'done' };
    const running = state === 'off' && (await findRunningUpdate(bmc, layout));
    if (running) return { kind: 'busy', error: `its BMC is busy with ${running}` };
    await leave?.(node);
    return sendReset(bmc, layout, order);
  }

  return {
    async problemsWith(nodes) {
      const readings = await readEach(nodes, async (node) => connections.open(node));
      return new Map([...readings].flatMap(([id, reading]) => (reading.ok ? [] : [[id, reading.error]])));
    },
    compareFirmware: (nodes, firmware) =>
      readEach(nodes, async (node) => (await installerFor(node, firmware)).compare()),
    powerStates: (nodes) => readEach(nodes, async (node) => readPower(...(await reach(node, { mayReuse: true })))),
    setPower: (nodes, state, leave) => forEach(nodes, (node) => setPower(node, state, leave).catch(unsent)),

    steps: {
      plan: (nodes, firmware) =>
        readEach(nodes, async (node) => (await installerFor(node, firmware, { mayReuse: true })).plan()),
      snapshot: (node, firmware, step) =>
        attempt(async () => {
          const restarting = moveOf(step).isLater;
          return (await installerFor(node, firmware, { mayReuse: true, restarting })).snapshot(step);
        }),
      submit,
      follow: (node, firmware, open) =>
        installerFor(node, firmware, { mayReuse: true, restarting: true })
          .then((installer) => installer.follow(open))
          .catch((error: unknown) => ({ stage: open.stage, detail: messageOf(error) })),
    },
  };
}

async function forEach<T>(nodes: readonly SiteNode[], act: (node: SiteNode) => Promise<T>): Promise<Map<string, T>> {
  const distinct = new Map(nodes.map((node) => [node.id, node]));
  return new Map(
    await pMap(distinct, async ([id, node]) => [id, await act(node)] as const, { concurrency: BMCS_AT_ONCE }),
  );
}

function readEach<T>(
  nodes: readonly SiteNode[],
  read: (node: SiteNode) => Promise<T>,
): Promise<Map<string, Reading<T>>> {
  return forEach(nodes, (node) => attempt(() => read(node)));
}

async function attempt<T>(read: () => Promise<T>): Promise<Reading<T>> {
  try {
    return { ok: true, value: await read() };
  } catch (thrown) {
    const error = messageOf(thrown);
    if (thrown instanceof BmcError && thrown.kind === 'login') return { ok: false, error, loginRefused: true };
    const rejected = thrown instanceof Refusal || (thrown instanceof BmcError && thrown.kind === 'unfit');
    return rejected ? { ok: false, error, rejected } : { ok: false, error };
  }
}
