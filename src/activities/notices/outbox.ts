import { WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import { LRUCache } from 'lru-cache';
import type { Drivers } from '../../app/drivers.js';
import { shortHash } from '../../core/hash.js';
import { NOTICE_TASK_QUEUE } from '../../core/names.js';
import type { Notice, NoticeType } from '../../core/notices/notice.js';
import { clip, markdown } from '../../core/text.js';
import type { Receiver } from '../../drivers/webhook.js';

/** Only to save calls: Temporal itself refuses a notice that it has had. */
const KEYS_REMEMBERED = 100_000;
const ANSWER_MS = 20_000;

export interface Outbox {
  wants(type: NoticeType): boolean;
  /** Returns once Temporal has it. `complete` adds what is dear to read, and is called only for a notice that is news. */
  post(notice: Notice, complete?: () => Promise<Partial<Notice>>): Promise<void>;
  /** Bounds the calls to Temporal that the work makes. */
  inTime<T>(work: () => Promise<T>): Promise<T>;
}

export function createOutbox({ temporal }: Drivers, receivers: readonly Receiver[]): Outbox {
  const posted = new LRUCache<string, true>({ max: KEYS_REMEMBERED });
  const inTime: Outbox['inTime'] = (work) => temporal.withDeadline(Date.now() + ANSWER_MS, work);

  async function start({ name }: Receiver, notice: Notice): Promise<void> {
    try {
      await temporal.workflow.start('delivery', {
        workflowId: `notice-${notice.key}-${shortHash(name)}`,
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
        taskQueue: NOTICE_TASK_QUEUE,
        args: [name, notice],
        staticSummary: markdown(clip(`${notice.type}: ${notice.summary}`, 100)),
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
  }

  return {
    inTime,
    wants: (type) => receivers.some(({ on }) => on.includes(type)),
    async post(outline, complete) {
      const wanting = receivers.filter(({ on }) => on.includes(outline.type));
      if (wanting.length === 0 || posted.has(outline.key)) return;
      const notice = { ...outline, ...(await complete?.()) };
      await inTime(() => Promise.all(wanting.map((receiver) => start(receiver, notice))));
      posted.set(notice.key, true);
    },
  };
}
