import { Context } from '@temporalio/activity';
import { findSpokenFor, learnFailures, type Review } from '../app/baseline-review.js';
import { tellBaseline } from '../app/baseline.js';
import { readDrift } from '../app/drift.js';
import type { Drivers } from '../app/drivers.js';
import { readRefusals, tellOfAccepted } from '../app/refused-logins.js';
import { describeRun } from '../app/runs.js';
import { failedNodes, suspensionOf, type Survey } from '../core/drift/baseline.js';
import type { ImageKind, NodeDrift } from '../core/drift/compare.js';
import { deviceKey, pausesOf, worthTellingSince } from '../core/drift/logins.js';
import {
  chooseRepairs,
  imagesToRepair,
  objectionTo,
  secondChoiceAmong,
  type BaselineSettings,
} from '../core/drift/repairs.js';
import { summariseFates, summariseRefusals, type Repair } from '../core/drift/surveys.js';
import { VersionTally } from '../core/drift/tally.js';
import { namesOf, isCovered, keysOf, type Wanted } from '../core/drift/wanted.js';
import { idFromToken } from '../core/ids.js';
import { keyOf } from '../core/ledger/claim.js';
import { Refusal } from '../core/refusal.js';
import { rolloutWorkflowId } from '../core/rollout/input.js';
import type { SiteNode } from '../core/site/node.js';
import { isRetired } from '../core/site/retired.js';
import { clip } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';

/** The baseline as the site file has it now, and the way to the front door. */
export interface BaselineSite {
  settings(): BaselineSettings | undefined;
  wanted(): Wanted;
  review: Review;
  loginHint(node: SiteNode): number;
  /** The token makes it safe to repeat. It throws a `Refusal` as the API would. */
  startRollout(token: string, nodes: readonly SiteNode[], wanted: Wanted, images: readonly ImageKind[]): Promise<void>;
}

export interface BaselineActivities {
  /** Compares the whole site with its manifests, and chooses the ids of the nodes to repair. */
  findDrift(): Promise<{ survey: Survey; chosen: string[] }>;
  startRepair(token: string, chosen: string[]): Promise<Repair>;
  recordSurvey(survey: Survey, reviewedAt: number): Promise<void>;
}

export function createBaselineActivities(drivers: Drivers, site: BaselineSite): BaselineActivities {
  const { inventory, updater, temporal } = drivers;
  function settings(): BaselineSettings {
    const found = site.settings();
    if (!found) throw new Error("this worker's site file has no baseline");
    return found;
  }

  async function read(wanted: Wanted, nodes: readonly SiteNode[], take: (drift: NodeDrift) => void): Promise<void> {
    const { cancellationSignal } = Context.current();
    const at = siteTime();
    const known = await readRefusals(temporal);
    const isPaused = pausesOf(known, at);
    const asked: SiteNode[] = [];
    for (const node of nodes) {
      if (isPaused(deviceKey(node), () => site.loginHint(node)))
        take({ node, state: 'unknown', parts: [], loginRefused: true });
      else asked.push(node);
    }
    for await (const batch of readDrift(updater, wanted, asked, cancellationSignal)) {
      // At once, so that a survey that is cut short and starts again does not try them again.
      const refused = batch
        .filter(({ loginRefused }) => loginRefused)
        .map(({ node }) => ({ key: deviceKey(node), hint: site.loginHint(node) }));
      if (refused.length > 0) await tellBaseline(temporal, { kind: 'logins', at, refused, accepted: [] });
      await tellOfAccepted(temporal, known, batch, at);
      batch.forEach(take);
    }
    cancellationSignal.throwIfAborted();
  }

  return {
    async findDrift() {
      const [{ repair, replaces }, wanted, topology] = [settings(), site.wanted(), await inventory.topology()];
      const nodes = { current: 0, drifted: 0, unknown: 0 };
      const [drifted, current]: [NodeDrift[], string[]] = [[], []];
      const refusers: SiteNode[] = [];
      const covered = [...topology.nodes.values()].filter(
        (node) => isCovered(wanted, node) && !isRetired(topology, node),
      );
      const tally = new VersionTally();
      await read(wanted, covered, (drift) => {
        tally.add(drift);
        nodes[drift.state]++;
        if (drift.state === 'drifted') drifted.push(drift);
        if (drift.loginRefused) refusers.push(drift.node);
        if (drift.state === 'current') current.push(drift.node.id);
      });

      await drivers.store.setBookmark('versions', tally.result(namesOf(wanted), siteTime())).catch(() => undefined);

      // In this order, work that ends meanwhile is seen either with its nodes or with its failures.
      const spokenFor =
        drifted.length + refusers.length > 0 ? await findSpokenFor(drivers, topology) : new Set<string>();
      const record = await learnFailures(drivers, await site.review(wanted));
      const failed = failedNodes(record);
      const mended = current.map((id) => keyOf(id)).filter((key) => failed.has(key));
      if (mended.length > 0) await tellBaseline(temporal, { kind: 'mended', nodes: mended });

      const isSuspended = suspensionOf(record) !== undefined;
      const openRollouts = record.rollouts.length;
      const fates = chooseRepairs(drifted, { repair, replaces, isSuspended, openRollouts, spokenFor, failed });
      const found = drifted.map(({ node }) => node);
      const refusing = summariseRefusals(
        refusers.map((node) => ({
          node,
          since: worthTellingSince(record.refusals?.[deviceKey(node)], spokenFor.has(node.id)),
        })),
      );
      return {
        survey: { at: siteTime(), nodes, ...summariseFates(found, fates), refusing },
        chosen: found.filter((_, at) => fates[at] === 'repairing').map(({ id }) => id),
      };
    },

    async startRepair(token, chosen) {
      const id = idFromToken('rollout', token);
      if (await describeRun(temporal, rolloutWorkflowId(id))) return { started: chosen.length, refused: 0 };
      const [{ repair, replaces }, wanted, topology] = [settings(), site.wanted(), await inventory.topology()];
      // A large site's first reading may be hours old, and a fix may have gone on since.
      const old: NodeDrift[] = [];
      const listed = chosen.flatMap((node) => topology.nodes.get(node) ?? []);
      await read(wanted, listed, (drift) => {
        if (drift.state === 'drifted' && !objectionTo(drift, replaces)) old.push(drift);
      });
      const spokenFor = await findSpokenFor(drivers, topology);
      const drifted = old.filter(({ node }) => !spokenFor.has(node.id));
      if (!repair || drifted.length === 0 || suspensionOf(await site.review(wanted))) return { started: 0, refused: 0 };

      const start = async (some: readonly NodeDrift[]): Promise<string | undefined> => {
        const images = imagesToRepair(some);
        const manifests = keysOf(Object.fromEntries(images.map((image) => [image, wanted[image]])));
        // Before the start, so that no rollout of ours is ever unknown. One that never starts is dropped later.
        await tellBaseline(temporal, { kind: 'rollout', id, manifests });
        const nodes = some.map(({ node }) => node);
        return site.startRollout(token, nodes, wanted, images).then(
          () => undefined,
          (error: unknown) => {
            if (!(error instanceof Refusal) || error.code === 'UNAVAILABLE') throw error;
            return clip(`the rollout was refused: ${error.message}`, 1000);
          },
        );
      };
      const problem = await start(drifted);
      if (!problem) return { started: drifted.length, refused: 0 };
      const rest = secondChoiceAmong(drifted);
      const started = rest.length > 0 && !(await start(rest)) ? rest.length : 0;
      return { started, refused: drifted.length - started, problem };
    },

    async recordSurvey(survey, reviewedAt) {
      await tellBaseline(temporal, { kind: 'survey', survey, reviewedAt });
    },
  };
}
