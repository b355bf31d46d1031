// The baseline that keeps itself: a Schedule starts `survey`, and `baseline` remembers what outlasts one.
import {
  allHandlersFinished,
  condition,
  makeContinueAsNewFunc,
  proxyActivities,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { BaselineActivities } from '../activities/baseline.js';
import { newsSignal, recordQuery, resumeSignal } from '../app/messages/baseline.js';
import {
  addToAudit,
  applyNews,
  problemInNews,
  resumeRepairs,
  type BaselineRecord,
  type Survey,
} from '../core/drift/baseline.js';
import { withRepair } from '../core/drift/surveys.js';
import { TASK_QUEUE } from '../core/names.js';
import { clip, count } from '../core/text.js';
import { showAudit } from './audit.js';
import { failureOf } from './calls.js';
import { hearMoveOn } from './move-on.js';
import { accepts, answerOrders, type Drop } from './signals.js';

const EVENTS_PER_RUN = 200;
/** Older entries stay in the memos of the runs that made them. */
const AUDIT_CARRIED = 20;

function step(summary: string): BaselineActivities {
  return proxyActivities<BaselineActivities>({
    summary,
    startToCloseTimeout: '1d',
    heartbeatTimeout: '20s',
    retry: { maximumAttempts: 3 },
  });
}

/** Looks for drift once, and starts a rollout for what it may repair. The rollout outlives it. */
export async function survey(): Promise<Pick<Survey, 'nodes' | 'fates' | 'problem'>> {
  let outcome: Survey = { at: 0, nodes: {}, fates: {}, left: [], digest: '' };
  let reviewedAt = 0;
  try {
    const startedAt = Date.now();
    const found = await step('Compare every node with the manifests').findDrift();
    // Until a rollout has started, nothing is being repaired.
    [outcome, reviewedAt] = [withRepair(found.survey, { started: 0, refused: 0 }), startedAt];
    if (found.chosen.length > 0) {
      const { startRepair } = step(`Start a rollout for ${count(found.chosen.length, 'node')}`);
      outcome = withRepair(found.survey, await startRepair(`baseline ${workflowInfo().runId}`, found.chosen));
    }
  } catch (error) {
    outcome.problem = clip(failureOf(error), 1000);
  }
  await step('Record what was found').recordSurvey({ ...outcome, at: Date.now() }, reviewedAt);
  return { nodes: outcome.nodes, fates: outcome.fates, problem: outcome.problem };
}

/** It only keeps the record. Surveys and servers bring the news, and an admin may resume its repairs. */
export async function baseline(record: BaselineRecord): Promise<never> {
  function change<T>(apply: () => T): T {
    const before = record.audit;
    const result = apply();
    if (record.audit !== before) showAudit(record.audit);
    return result;
  }
  const drop: Drop = (entry) => change(() => addToAudit(record, { at: Date.now(), ...entry }));

  setHandler(recordQuery, () => record);
  setHandler(newsSignal, (news) => {
    if (accepts(newsSignal, problemInNews(news), drop)) change(() => applyNews(record, news));
  });
  answerOrders(drop)(resumeSignal, 'reason', async ({ reason }, caller) =>
    change(() => resumeRepairs(record, reason, caller, Date.now())),
  );
  const mustMove = hearMoveOn();

  await condition(() => {
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    return (historyLength > EVENTS_PER_RUN || continueAsNewSuggested || mustMove()) && allHandlersFinished();
  });
  const next = makeContinueAsNewFunc<typeof baseline>({ taskQueue: TASK_QUEUE });
  return next({ ...record, audit: record.audit.slice(-AUDIT_CARRIED) });
}
