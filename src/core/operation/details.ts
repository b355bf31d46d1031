// What an operation says of itself in Temporal's Web UI, as Markdown.
import type { AuditEntry } from '../audit.js';
import { foldHostList } from '../site/hostlist.js';
import { clip, markdown, someOf, splitAtCommands } from '../text.js';
import { inPhase, isTaken, type NodeRecord, type OperationRecord, type State } from './record.js';

const ORDERS_SHOWN = 5;
/** Host lists, or names that form none. An NVL72 rack has 35 nodes. */
const LISTS_SHOWN = 100;

const SIGNALS: Partial<Record<State, string[]>> = {
  Scheduled: ['`cancel`: end it, with no effect.'],
  'In Progress': [
    '`cancel`: start nothing new, see running jobs to their end, and release what is safe.',
    '`forceRelease`: free its nodes now. While a job may be running this needs `{"evenIfRunning": true}`.',
  ],
  Held: [
    '`retry`: run the failed nodes again.',
    '`forceRelease`: free the held nodes as they are. Optional: `{"reason": "...", "nodes": ["ID or host name"]}`.',
  ],
};

const TAKE_SIGNALS = ['`giveBack`: check the nodes, and return them.'];

/** `nodeLists` is from `describeNodes`, which is too slow to call at every change. */
export function operationDetails(record: OperationRecord, nodeLists: string): string {
  const { state, reason, audit } = record;
  const [words = '', ...commands] = splitAtCommands(reason).map(markdown);
  return paragraphs([
    `**${state}**: ${words}`,
    listOf('Commands', commands),
    lastOrders(audit),
    state === 'Held' && hostList('Held', inPhase(record, 'held')),
    nodeLists,
    listOf('Signals that apply now', isTaken(record) ? TAKE_SIGNALS : (SIGNALS[state] ?? [])),
  ]);
}

export function describeNodes(nodes: readonly NodeRecord[]): string {
  const others = nodes.filter(({ target, phase }) => !target && phase !== 'elsewhere');
  return paragraphs([
    hostList(
      'Targets',
      nodes.filter(({ target }) => target),
    ),
    hostList('Also taken out of service', others),
  ]);
}

function hostList(title: string, nodes: readonly NodeRecord[]): string {
  const lists = foldHostList(nodes.map(({ id, hostname }) => hostname ?? id));
  const shown = lists.map((list) => (/^[\w.,[\]-]+$/.test(list) ? `\`${list}\`` : markdown(list)));
  return nodes.length > 0 ? `**${title}**: ${someOf(shown, LISTS_SHOWN)}` : '';
}

/** The Web UI says "Workflow signaled" whatever comes of a signal, so this is where a refusal shows. */
export function lastOrders(audit: readonly AuditEntry[]): string {
  // A retry is recorded as it comes, and again if it is then refused.
  const isOverruled = (entry: AuditEntry, next?: AuditEntry): boolean =>
    entry.action === 'retry' &&
    !entry.dropped &&
    next?.action === 'retry' &&
    next.reason === entry.reason &&
    Boolean(next.dropped) &&
    !/already starting|only a Held/.test(next.dropped ?? '');
  const orders = audit.filter(
    (entry, at) => at > 0 && entry.caller.name !== 'mnme' && !isOverruled(entry, audit[at + 1]),
  );
  const lines = orders.slice(-ORDERS_SHOWN).map(({ at, action, caller, reason, dropped }) => {
    const time = new Date(at).toISOString().slice(0, 19).replace('T', ' ');
    const order = markdown(`${action} by ${caller.name}${reason ? ` (${clip(reason, 200)})` : ''}`);
    return `${time} UTC, ${order}: ${dropped ? `**refused**, ${markdown(dropped)}` : '**accepted**'}`;
  });
  return listOf('Last orders, newest first', lines.reverse());
}

export function listOf(title: string, items: readonly string[]): string {
  return items.length > 0 ? `**${title}**\n\n${items.map((item) => `- ${item}`).join('\n')}` : '';
}

export function paragraphs(parts: readonly (string | false)[]): string {
  return parts.filter(Boolean).join('\n\n');
}
