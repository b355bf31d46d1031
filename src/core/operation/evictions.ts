// Who was forced off the nodes, for the status, the audit and the report.
import { someOf } from '../text.js';
import { addToAudit, type Operation } from './operation.js';

/** So many are named. With the longest names, that is far from the size of a payload. */
export const USERS_NAMED = 200;

/** `asked` is those that the guards have been asked to evict in this drain. Those of them that are gone were evicted. */
export function recordEvictions(
  op: Operation,
  asked: Set<string>,
  present: readonly string[],
  isAsking: boolean,
): void {
  const gone = [...asked].filter((user) => !present.includes(user));
  if (gone.length > 0) op.record.evicted = [...new Set([...(op.record.evicted ?? []), ...gone])].slice(0, USERS_NAMED);

  const news = isAsking ? present.filter((user) => !asked.has(user)).slice(0, USERS_NAMED - asked.size) : [];
  if (news.length === 0) return;
  for (const user of news) asked.add(user);
  addToAudit(op, {
    caller: { name: 'mnme', verified: true },
    action: 'evict',
    values: { users: someOf(news, USERS_NAMED, '; ') },
    reason: 'the grace had ended',
  });
}
