// The follower's one list of workflows.

import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import type { Attempts } from '../attempts.js';
import { STATE_KEY } from '../messages/listing.js';
import type { Run } from '../runs.js';

/** Temporal allows a namespace ten list calls a second by default, for all its processes and its Web UI. */
const BETWEEN_CALLS_MS = 550;
const PAGE = 1000;

/** The types of workflow that carry the site's own audit, and the subject that their entries are shown under. */
export const SITE_WORKFLOWS: Record<string, string> = {
  admission: '',
  site: '',
  baseline: 'baseline',
  remediation: 'remediation',
};

const TYPES = ['maintenance', 'recovery', 'rollout', ...Object.keys(SITE_WORKFLOWS)];

/** Lists, in pages, the runs that began or ended since a time, and the open ones. Those that only wait can be thousands. */
export type ListChanges = (which: { since: number; withWaiting: boolean }) => AsyncIterable<Run[]>;

export function createChangeList(temporal: Client, attempts: Attempts): ListChanges {
  let calledAt = -Infinity;
  return async function* ({ since, withWaiting }) {
    const time = `'${new Date(Math.max(0, since)).toISOString()}'`;
    const started = withWaiting ? '' : ` AND (${STATE_KEY.name} IS NULL OR ${STATE_KEY.name} != 'Scheduled')`;
    const changed = `StartTime >= ${time} OR CloseTime >= ${time} OR (ExecutionStatus = 'Running'${started})`;
    const query = `WorkflowType IN ('${TYPES.join("', '")}') AND (${changed})`;
    const runs = temporal.workflow.list({ query, pageSize: PAGE })[Symbol.asyncIterator]();
    const readPage = async (): Promise<Run[]> => {
      const page: Run[] = [];
      for (let next; page.length < PAGE && !(next = await runs.next()).done;) page.push(next.value);
      return page;
    };
    for (let isFull = true; isFull;) {
      await sleep(Math.max(0, calledAt + BETWEEN_CALLS_MS - performance.now()));
      calledAt = performance.now();
      const page = await attempts.make(readPage);
      isFull = page.length === PAGE;
      yield page;
    }
  };
}
