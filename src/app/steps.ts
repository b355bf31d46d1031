// Changes to nodes that are each called by themselves, and whose firmware takes several steps.
import pMap from 'p-map';
import {
  clipDetail,
  progressOfStep,
  type ChangeProgress,
  type Observed,
  type OpenChange,
} from '../core/operation/change-outcome.js';
import type { NodeStep } from '../core/operation/steps.js';
import type { Change } from '../core/request/activities.js';
import { findMachines } from '../core/site/aliases.js';
import type { Plan, Reading, Step, Submission } from '../core/site/hardware.js';
import type { SiteNode } from '../core/site/node.js';
import { messageOf } from '../core/text.js';
import { firmwareOf, prepareChange, scrubberOf, UNLISTED, switchPower, type ChangeContext } from './changes.js';

const NODES_AT_ONCE = 144;

type Context = Omit<ChangeContext, 'keyring' | 'fabrics'>;

/** Who is asked to change the node, where that is not RMS. */
export function askedFor(node: SiteNode | undefined): string | undefined {
  return node?.updater && 'the BMC';
}

/** The steps of each node that takes several. One that could not be read is not asked again. */
export async function planSteps(
  { updater, work }: Pick<Context, 'updater' | 'work'>,
  nodes: readonly SiteNode[],
  readings: ReadonlyMap<string, Reading<Observed>>,
): Promise<Map<string, Reading<Plan>>> {
  // RMS may flash a node that it cannot read.
  const readable = nodes.filter((node) => !askedFor(node) || readings.get(node.id)?.ok);
  const plans = await updater.steps?.plan(readable, firmwareOf(work));
  return new Map(
    nodes.flatMap((node): [string, Reading<Plan>][] => {
      const { id } = node;
      const reading = askedFor(node) ? readings.get(id) : undefined;
      const plan = reading?.ok === false ? reading : plans?.get(id);
      return plan ? [[id, plan.ok ? plan : { ...plan, error: clipDetail(plan.error) }]] : [];
    }),
  );
}

export function snapshotsOf(context: Context, steps: readonly NodeStep[]): Promise<Reading<string>[]> {
  return forEach(context, steps, async ({ step }, node) => {
    const reading = (node && (await context.updater.steps?.snapshot(node, firmwareOf(context.work), step))) ?? {
      ok: false,
      error: UNLISTED,
    };
    return reading.ok ? reading : { ...reading, error: clipDetail(reading.error) };
  });
}

/** Asks for the leave of these nodes, at the last moment before their call. It throws if they do not have it. */
export type AskLeave = (ids: readonly string[], step?: Step) => Promise<void>;

/** Makes the change, or takes its step in hand, on each node. Those of RMS still get one call between them. */
export async function sendToEach(
  context: ChangeContext,
  change: Change,
  ids: readonly string[],
  steps: readonly NodeStep[],
  leave: AskLeave,
  onAnswer: (id: string, answer: Submission) => void,
): Promise<Map<string, Submission>> {
  const { updater, work, topology, aliases } = context;
  const power = change === 'power-on' ? 'on' : change === 'power-off' ? 'off' : undefined;
  const servers = power ? [...findMachines(topology, ids, aliases).values()].filter(askedFor) : [];
  const apart = new Set([...steps, ...servers].map(({ id }) => id));
  const together = ids.filter((id) => !apart.has(id));
  const unsent = (error: unknown): Submission => ({ kind: 'not-started', error: messageOf(error) });

  const sendTogether = async (): Promise<Iterable<[string, Submission]>> => {
    let send;
    try {
      send = prepareChange(context, change, together);
      await leave(together);
    } catch (error) {
      return together.map((id) => [id, unsent(error)]);
    }
    return send();
  };
  // A host that is off must not wait behind uploads.
  const urgentFirst = steps.toSorted((a, b) => Number(!a.step.after) - Number(!b.step.after));
  const answers = await Promise.all([
    together.length > 0 ? sendTogether() : [],
    power ? switchPower(context, servers, power, ({ id }) => leave([id])) : [],
    forEach(context, urgentFirst, async ({ id, step }, node): Promise<[string, Submission]> => {
      let accessToken;
      try {
        // An activation needs none, and must not wait for a key.
        accessToken = step.after
          ? undefined
          : work.firmware?.sealedToken && context.keyring.open(work.firmware.sealedToken);
      } catch (error) {
        return [id, unsent(error)];
      }
      const firmware = { ...firmwareOf(work), accessToken };
      const sent = node && (await updater.steps?.submit(node, firmware, step, () => leave([id], step)));
      if (sent) onAnswer(id, sent);
      return [id, sent ?? unsent(UNLISTED)];
    }),
  ]);
  return new Map(answers.flatMap((some) => [...some]));
}

/** How the step under way stands on each of these nodes. */
export function followSteps(context: ChangeContext, watches: readonly OpenChange[]): Promise<ChangeProgress[]> {
  return forEach(context, watches, async ({ id, stage, jobId, trail }, node) => {
    if (!node || !trail || stage === 'blocked') return { id, stage, detail: UNLISTED };
    const progress = await context.updater.steps?.follow(node, firmwareOf(context.work), { ...trail, stage, jobId });
    const detail = progress?.detail && scrubberOf(context)(progress.detail);
    return progressOfStep(id, progress ? { ...progress, detail } : { stage });
  });
}

function forEach<Item extends { id: string }, T>(
  { topology, aliases }: Context,
  items: readonly Item[],
  act: (item: Item, node: SiteNode | undefined) => Promise<T>,
): Promise<T[]> {
  const listed = findMachines(
    topology,
    items.map(({ id }) => id),
    aliases,
  );
  return pMap(items, (item) => act(item, listed.get(item.id)), { concurrency: NODES_AT_ONCE });
}
