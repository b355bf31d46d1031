import { reinstateTrays } from './remedies.js';
import { setTimeout as sleep } from 'node:timers/promises';
import { reasonOf, stateOf } from '../support/operator.js';
import { diceFor } from './dice.js';
import { workByHand } from './hands.js';
import { activitiesFor, send, unlessRefused, type Request } from './requests.js';
import { isOutage, type Rig } from './rig.js';
import { answerRollouts, requestBehind } from './rollouts.js';

const ROUND_MS = 1500;
/** After so many retries and repairs of one operation, its nodes are freed by force. */
const TRIES_MAX = 2;

/** Does the rounds of an admin on call, until told to go home. It adds its repairs to `requests`. */
export async function administer(rig: Rig, requests: Request[], goHome: AbortSignal) {
  const tries = new Map<string, number>();
  const busy = new Map<string, Promise<unknown>>();
  const attempt = (work: Promise<unknown>) =>
    unlessRefused(work).catch((error) => isOutage(error) || rig.complain('API', String(error)));

  /** One thing at a time for each key. */
  function attend(key: string, work: () => Promise<unknown>) {
    if (!busy.has(key))
      busy.set(
        key,
        attempt(work()).finally(() => busy.delete(key)),
      );
  }

  async function answerHolds() {
    const held = await rig.api.findMultiNodeMaintenanceOperationIds({ state: 'Held', pageSize: 1000 });
    for (const { value: id } of held.maintenanceOperationIds) attend(id, () => answer(id));
  }

  async function answer(id: string) {
    const status = await rig.operator.status(id);
    const held = status.results.filter(({ phase }) => phase === 'NODE_PHASE_HELD');
    // To force a release that is under way is to accept that marks stay behind. mnme keeps trying by itself.
    const isReleasing = status.results.some(
      ({ phase, note }) => phase === 'NODE_PHASE_RETURNING' || note.startsWith('a guard will not release'),
    );
    if (stateOf(status) !== 'Held' || held.length === 0 || isReleasing) return;

    const request = requestBehind(rig, requests, status);
    // The ladder goes on by itself, and tells nobody until its end.
    if (reasonOf(status).startsWith('the next remedy follows')) return;
    request.wasHeld = true;
    const tried = tries.get(id) ?? (request.options.repairs ? TRIES_MAX - 1 : 0);
    tries.set(id, tried + 1);
    const dice = diceFor(`${id} ${tried}`);
    const broken = held.filter(({ target }) => target).map(({ nodeId }) => rig.sim.node(nodeId));
    const way =
      tried >= TRIES_MAX || request.isMending
        ? 'force'
        : dice.pick(['retry', 'retry', 'repair', 'repair', 'force', 'force some']);

    if (way === 'retry') await retry(id, request);
    else if (way === 'repair' && broken.length > 0) {
      await repair(id, request, dice.chance(0.7) ? broken : [dice.pick(broken)]);
      // Time for the repair to take the nodes. If it needs longer, the next answer races it.
      await sleep(2 * ROUND_MS);
    } else {
      const nodeIds = way === 'force some' ? dice.some(held).map(({ nodeId }) => nodeId) : [];
      request.isForced = true;
      await rig.operator.forceRelease(id, { nodeIds });
      rig.count('force-release');
    }
  }

  async function retry(id: string, request: Request) {
    // Counted first, as one whose answer is lost may have been obeyed.
    request.retries = (request.retries ?? 0) + 1;
    if (await unlessRefused(rig.operator.retry(id))) rig.count('retry');
    else request.retries--;
  }

  async function repair(id: string, held: Request, broken: ReturnType<Rig['sim']['node']>[]) {
    const targets = broken.filter((node) => activitiesFor(node).some((kind) => held.activities.includes(kind)));
    const activities = held.activities.filter((activity) => targets.flatMap(activitiesFor).includes(activity));
    if (targets.length === 0) return;
    const request = {
      token: `${held.token}.${requests.length}`,
      targets,
      activities,
      options: { repairs: [{ value: id }], options: { priority: 'normal', ignoreWindows: true } },
    };
    requests.push(request);
    await send(rig, request);
    rig.count('repair');
  }

  async function resume() {
    const { pause } = await rig.api.getSiteStatus();
    if (!pause) return;
    await sleep(ROUND_MS);
    await rig.api.resumeSite({ reason: 'chaos' });
    rig.count(`resume after a pause by: ${pause.cause}`);
  }

  for (; !goHome.aborted; await sleep(ROUND_MS)) {
    // A tray that was freed half way through its restart is the admin's to switch on.
    for (const { id, power } of rig.sim.racks.flatMap(({ trays }) => trays)) {
      if (power !== 'off' || rig.sim.marksOn(id).length > 0) continue;
      // One whose mark another tool has lifted may be in the middle of an operation's restart.
      const last = rig.sim.record.findLast((event) => 'operation' in event && event.node === id);
      if (last?.type !== 'mark-lifted') rig.sim.switchOn(id);
    }
    for (const request of requests.filter(({ id, take }) => id && take && !take.isOver))
      attend(`hands ${request.id}`, () => workByHand(rig, request));
    attend('reinstate', () => reinstateTrays(rig));
    attend('rollouts', () => answerRollouts(rig, tries));
    await Promise.all([attempt(answerHolds()), attempt(resume())]);
  }
  await Promise.all(busy.values());
}
