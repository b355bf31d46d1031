// What an operation says of itself in Temporal's Web UI, as Markdown.
import type { AuditEntry } from '../audit.js';
import { workflowIdOf } from '../names.js';
import { foldHostList } from '../site/hostlist.js';
import { clip, markdown, someOf, splitAtCommands } from '../text.js';
import type { Operation } from './operation.js';
import { objectionTo, type Order } from './orders.js';
import { inPhase, isFinal, isTaken, type NodeRecord } from './record.js';
import { inSignalWords, SIGNALS } from './signalled.js';

const ORDERS_SHOWN = 5;
/** Host lists, or names that form none. An NVL72 rack has 35 nodes. */
const LISTS_SHOWN = 100;

/** `nodeLists` is from `describeNodes`, which is too slow to call at every change. */
export function operationDetails(
  op: Operation,
  nodeLists: string,
  { namespace, isRecovery }: { namespace: string; isRecovery: boolean },
): string {
  const { record, input } = op;
  const { id, state, reason, audit } = record;
  const [words = '', ...commands] = splitAtCommands(reason).map(markdown);
  const link = (workflowId: string): string => `[${workflowId}](${workflowsPath(namespace)}/${workflowId})`;
  const ifTerminated = isRecovery
    ? 'a later run of this workflow has taken its place'
    : `its nodes, if it had any, are with ${link(workflowIdOf(id, true))}`;
  return paragraphs([
    `**${state}**: ${words}`,
    !isFinal(state) &&
      `If Temporal shows this run as Terminated, the above is out of date, and ${ifTerminated}. \`mnme status ${id}\` is always current.`,
    listOf('Commands', commands),
    lastOrders(audit, SIGNALS),
    state === 'Held' && hostList('Held', inPhase(record, 'held')),
    hostList(
      'Released by force',
      record.nodes.filter(({ wasForced }) => wasForced),
    ),
    nodeLists,
    listOf('Signals that apply now', signalsThatApply(op)),
    isRecovery &&
      `**It stands in for** ${link(workflowIdOf(id))}, which was terminated. That was asked for as follows.`,
    isRecovery && describeRequest(input.accepted),
  ]);
}

export function workflowsPath(namespace: string): string {
  return `/namespaces/${encodeURIComponent(namespace)}/workflows`;
}

/** Who asked for what. */
export function describeRequest({ caller, reason, values }: AuditEntry): string {
  return Object.entries({ requester: caller.name, reason, ...values })
    .flatMap(([name, value]) => (value ? [`- **${markdown(name)}**: ${markdown(clip(value, 300))}`] : []))
    .join('\n');
}

/** By the rule that will judge them. */
function signalsThatApply({ record, now }: Operation): string[] {
  if (isFinal(record.state)) return [];
  const applies = (order: Order): boolean => objectionTo(order, record, now) === undefined;
  const force = { action: 'force-release', reason: '', nodes: [] as string[] } as const;
  const isHeld = record.state === 'Held' && !isTaken(record);
  const isRisky = !applies({ ...force, evenIfRunning: false });
  const payload = `{"reason": "WHY"${isRisky ? ', "evenIfRunning": true' : ''}}`;
  const effects = {
    abort:
      record.state === 'Scheduled'
        ? 'end it, with no effect'
        : 'start nothing new, see running jobs to their end, and release what is safe',
    retry: 'run the failed nodes again',
    'give-back': 'check the nodes, and return them',
  };
  const plain = (['give-back', 'retry', 'abort'] as const).filter((action) => applies({ action, reason: '' }));
  const forcing = [
    `\`forceRelease\` with \`${payload}\`: free ${isHeld ? 'all the held nodes' : 'its nodes'} as they are.`,
    isRisky ? 'A job may be running on them, or hands may be inside.' : '',
    isHeld ? 'To free only some, add `"nodes": ["ID, host name or host list"]`.' : '',
  ];
  return [
    ...plain.map((action) => `\`${SIGNALS[action]}\`: ${effects[action]}.`),
    ...(applies({ ...force, evenIfRunning: true }) ? [forcing.filter(Boolean).join(' ')] : []),
  ];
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
export function lastOrders(audit: readonly AuditEntry[], signals: Record<string, string> = {}): string {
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
  const lines = orders.slice(-ORDERS_SHOWN).map(({ at, action, values, caller, reason, dropped }) => {
    const time = new Date(at).toISOString().slice(0, 19).replace('T', ' ');
    const name = `${caller.verified ? action : (signals[action] ?? action)}${values.nodes ? ` of ${values.nodes}` : ''}`;
    const order = markdown(`${name} by ${caller.name}${reason ? ` (${clip(reason, 200)})` : ''}`);
    return `${time} UTC, ${order}: ${dropped ? `**refused**, ${markdown(inSignalWords(dropped))}` : '**accepted**'}`;
  });
  return listOf('Last orders, newest first', lines.reverse());
}

export function listOf(title: string, items: readonly string[]): string {
  return items.length > 0 ? `**${title}**\n\n${items.map((item) => `- ${item}`).join('\n')}` : '';
}

export function paragraphs(parts: readonly (string | false)[]): string {
  return parts.filter(Boolean).join('\n\n');
}
