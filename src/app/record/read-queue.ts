// The order in which the follower reads workflows.

import PQueue from 'p-queue';
import type { Subject } from '../../core/record/story.js';
import { messageOf } from '../../core/text.js';
import { log } from '../../drivers/log.js';
import type { Store } from '../../store/store.js';
import type { Attention } from '../../store/tables.js';

/** How many workflows of each kind a round looks at, beside those that the list shows to have changed. */
const LOOKS: Record<Attention, number> = { busy: 25, resting: 10, unread: 50 };
const AT_ONCE = 4;
/** What asks nothing of anyone goes last, so that a backlog delays no bad news. */
const PRIORITY = { soon: 1, last: 0 };

interface Work {
  subject: Subject;
  id: string;
}

export interface ReadQueue {
  /** `state` is the one that Temporal's list shows. */
  addChanged(work: Work, state: string | undefined): void;
  /** Adds the next few of each kind. Returns the ids of those that are under way. */
  goRound(store: Store): Promise<string[]>;
  /** Resolves when the last read that was asked for is over, however it went. */
  whenRead(id: string): Promise<unknown>;
  clear(): void;
}

export function createReadQueue(read: (subject: Subject, id: string) => Promise<unknown>): ReadQueue {
  const queue = new PQueue({ concurrency: AT_ONCE });
  const asked = new Map<string, { hasBegun: boolean; done?: Promise<unknown> }>();
  const lastLooked: Partial<Record<Attention, string>> = {};

  function add({ subject, id }: Work, priority: number): void {
    const entry: { hasBegun: boolean; done?: Promise<unknown> } = { hasBegun: false };
    asked.set(id, entry);
    entry.done = queue
      .add(() => ((entry.hasBegun = true), read(subject, id)), { priority })
      // Its turn comes again, since it is still open or unread.
      .catch((error: unknown) => log.debug(`cannot read ${id} for the record: ${messageOf(error)}`))
      .finally(() => asked.get(id) === entry && asked.delete(id));
  }

  return {
    addChanged(work, state) {
      // A read that has begun may have come too early to see this.
      if (asked.get(work.id)?.hasBegun === false) return;
      add(work, state === 'Completed' || state === 'Cancelled' ? PRIORITY.last : PRIORITY.soon);
    },
    async goRound(store) {
      const busy: string[] = [];
      for (const [attention, most] of Object.entries(LOOKS) as [Attention, number][]) {
        const priority = attention === 'unread' ? PRIORITY.last : PRIORITY.soon;
        if (queue.sizeBy({ priority }) > most) continue;
        const next = await store.findToRead(attention, lastLooked[attention] ?? '', most);
        lastLooked[attention] = next.length === most ? next.at(-1)?.id : undefined;
        for (const work of next.filter(({ id }) => !asked.has(id))) add(work, priority);
        if (attention === 'busy') busy.push(...next.map(({ id }) => id));
      }
      return busy;
    },
    whenRead: async (id) => asked.get(id)?.done,
    clear: () => queue.clear(),
  };
}
