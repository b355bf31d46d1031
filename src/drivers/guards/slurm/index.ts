import { setTimeout as sleep } from 'node:timers/promises';
import { UNKNOWN_HEALTH, type Alert } from '../../../core/site/health.js';
import type { NodeRef } from '../../../core/site/node.js';
import { clip, messageOf, someOf } from '../../../core/text.js';
import type { Guard, GuardReport } from '../guard.js';
import { isClosed, ourDrain, stepToGuard, stepToRelease } from './drain.js';
import { connectSlurm, type Slurm, type SlurmJob, type SlurmNode, type SlurmOptions } from './slurm.js';

const WRITE_ROUNDS = 6;
const RIVAL_WAIT_MS_MIN = 1000;

type Step = (node: SlurmNode, operationId: string) => string[] | undefined;

/** Drains trays, waits for their jobs, and evicts by requeueing. */
export function createSlurmGuard(options: SlurmOptions): Guard {
  const slurm = connectSlurm(options);

  return {
    name: 'slurm',
    marksWithoutDraining: false,
    guard: (operationId, nodes) => converge(slurm, operationId, nodes, stepToGuard),
    release: (operationId, nodes) => converge(slurm, operationId, nodes, stepToRelease),

    async status(operationId, nodes) {
      // The nodes first: jobs listed before the drain was seen would prove nothing.
      const known = await findNodes(slurm, nodes);
      if (known.size === 0) return [];
      const jobs = byNode(await slurm.jobs());
      return [...known].map(([id, node]) => reportOf(id, operationId, node, jobs.get(node.name) ?? []));
    },

    async evict(_operationId, nodes) {
      // Requeued from an open node, a job could start there again.
      const closed = new Set([...(await findNodes(slurm, nodes)).values()].filter(isClosed).map(({ name }) => name));
      if (closed.size === 0) return;
      const toRequeue = async (): Promise<string[]> =>
        (await slurm.jobs())
          .filter((job) => job.requeueable && job.state !== 'COMPLETING' && job.nodes.some((name) => closed.has(name)))
          .map(({ id }) => id);
      await slurm.requeue(await toRequeue()).catch(async (error: unknown) => {
        // scontrol also fails for a job that has just ended by itself.
        if ((await toRequeue()).length > 0) throw error;
      });
    },
  };
}

/** By our id. */
async function findNodes(slurm: Slurm, refs: readonly NodeRef[]): Promise<Map<string, SlurmNode>> {
  const trays = refs.filter(({ kind }) => kind === 'compute');
  if (trays.length === 0) return new Map();
  const all = await slurm.nodes();
  return new Map(
    trays.flatMap(({ id, hostname = id }) => {
      const node = all.get(hostname.toLowerCase()) ?? all.get(id.toLowerCase());
      return node ? [[id, node]] : [];
    }),
  );
}

/** Slurm cannot compare and swap. So write, read back, and go on until no node needs another step. */
async function converge(slurm: Slurm, operationId: string, refs: readonly NodeRef[], step: Step): Promise<void> {
  let failure = 'something keeps undoing the change';
  for (let round = 0; ; round++) {
    const startedAt = performance.now();
    const pending = [...(await findNodes(slurm, refs)).values()].filter((node) => step(node, operationId));
    if (pending.length === 0) return;
    if (round === WRITE_ROUNDS) {
      throw new Error(`cannot update ${someOf(pending.map(({ name }) => name))} in Slurm: ${failure}`);
    }

    const batches = new Map<string, { names: string[]; settings: string[] }>();
    for (const node of pending) {
      const settings = step(node, operationId) ?? [];
      const batch = batches.get(settings.join()) ?? { names: [], settings };
      batch.names.push(node.name);
      batches.set(settings.join(), batch);
    }
    for (const { names, settings } of batches.values()) {
      // The next read is the judge: a resume fails if someone else has just made it.
      await slurm.update(names, settings).catch((error: unknown) => (failure = messageOf(error)));
    }
    if (pending.some((node) => ourDrain(node)?.operations.some((id) => id !== operationId))) {
      // Another process may have read before our write. Let it make its own, at the pace that Slurm answers now.
      const waitMs = Math.max(RIVAL_WAIT_MS_MIN, 2 * (performance.now() - startedAt));
      await sleep(waitMs * (1 + Math.random() / 2));
    }
  }
}

function byNode(jobs: readonly SlurmJob[]): Map<string, SlurmJob[]> {
  const index = new Map<string, SlurmJob[]>();
  for (const job of jobs) {
    for (const name of job.nodes) index.set(name, [...(index.get(name) ?? []), job]);
  }
  return index;
}

function reportOf(id: string, operationId: string, node: SlurmNode, jobs: readonly SlurmJob[]): GuardReport {
  // PrivateData can hide a job from squeue, but not from the node's state.
  const busy = ['ALLOCATED', 'MIXED', 'COMPLETING'].find((state) => node.states.has(state));
  const user = jobs.length > 0 ? someOf(jobs.map(describeJob)) : busy && `a job (the node is ${busy})`;
  // Slurm reboots such a node as soon as it is idle, which is just when a flash would begin, and may then resume it.
  const reboots = [...node.states].some((state) => state.startsWith('REBOOT'));
  const blocker = user ?? (reboots ? 'a reboot that Slurm has pending' : undefined);
  const closedState = blocker ? 'draining' : 'guarded';
  return {
    id,
    state: isClosed(node) ? closedState : 'serving',
    marked: ourDrain(node)?.operations.includes(operationId) ?? false,
    blocker,
    otherMark: otherMarkOn(node),
    alerts: alertsOf(node),
    boot: node.bootTime,
  };
}

function describeJob({ id, user, state, requeueable }: SlurmJob): string {
  if (state === 'COMPLETING') return `job ${id} of ${user} (completing)`;
  return `job ${id} of ${user}${requeueable ? '' : ' (cannot be requeued)'}`;
}

function otherMarkOn(node: SlurmNode): string | undefined {
  if (isClosed(node) && !ourDrain(node)) return `drained by someone else: ${clip(node.reason, 200)}`;
  return isDownForOthers(node) ? `down: ${clip(ourDrain(node)?.wasDown ?? node.reason, 200)}` : undefined;
}

/** A drained node that reboots is down until it is resumed. Were that an alert, it would never be released. */
function isDownForOthers(node: SlurmNode): boolean {
  const drain = ourDrain(node);
  return node.states.has('DOWN') && (drain ? drain.wasDown !== undefined : !isClosed(node));
}

function alertsOf(node: SlurmNode): Alert[] {
  if (node.states.has('UNKNOWN')) return [UNKNOWN_HEALTH];
  const present = {
    Down: isDownForOthers(node),
    NotResponding: node.states.has('NOT_RESPONDING'),
    InvalidRegistration: node.states.has('INVALID_REG'),
    Failing: node.states.has('FAIL'),
  };
  return Object.entries(present).flatMap(([id, holds]) => (holds ? [{ id, classifications: [id] }] : []));
}
