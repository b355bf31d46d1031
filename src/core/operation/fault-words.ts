// Why nodes are held, in words: their faults, and the commands that free them.
import { describeLadder } from '../remediation/ladder.js';
import { foldHostList } from '../site/hostlist.js';
import { count } from '../text.js';
import { dependentsOf, faultyNodes, isOfActivity } from './causes.js';
import { inPhase, nameOf, type Cause, type NodeRecord, type OperationRecord } from './record.js';

/** A whole NVL72 rack is named. */
const FAULTY_NAMED = 36;
const FAULTS_NAMED = 10;
/** More names than this would hide the cause, so they are folded and follow it. */
const NAMED_FIRST = 4;

function describeCause(cause: Cause): string {
  return isOfActivity(cause)
    ? `${cause.of} ${cause.unknown ? 'has an unknown outcome' : 'failed'}: ${cause.detail}`
    : cause.detail;
}

/** Those that came about in this operation. */
export function faultsOf({ causes }: NodeRecord): string[] {
  return causes.filter(({ inherited }) => !inherited).map(describeCause);
}

export function describeCauses(nodes: readonly NodeRecord[], named = true): string {
  // Nodes with the same fault share it: a bad image fails a whole rack in the same words.
  const faults = new Map<string, NodeRecord[]>();
  let shown = 0;
  const faulty = nodes.flatMap((node) => node.causes.slice(-1).map((cause) => [node, describeCause(cause)] as const));
  for (const [node, fault] of faulty.slice(0, FAULTY_NAMED)) {
    if (!faults.has(fault) && faults.size === FAULTS_NAMED) continue;
    faults.set(fault, [...(faults.get(fault) ?? []), node]);
    shown++;
  }
  const lines = [...faults].map(([fault, some]) => {
    if (!named) return fault;
    const hosts = foldHostList(some.map(({ id, hostname }) => hostname ?? id));
    return some.length > NAMED_FIRST ? `${fault} (on ${hosts.join(', ')})` : `${some.map(nameOf).join(', ')}: ${fault}`;
  });
  return `${lines.join('; ')}${faulty.length > shown ? ` and ${faulty.length - shown} more` : ''}`;
}

/** What holds the nodes, and the commands that free them. */
export function describeHold(record: OperationRecord, releaseOnFailure: boolean): string {
  const held = inPhase(record, 'held');
  const stuck = held.filter((node) => node.stuck);
  // One that has been freed or has moved is named only while others are still held on its account.
  const faulty = faultyNodes(record, releaseOnFailure);
  const sources = dependentsOf(record, faulty);
  const blamed = new Set(held.map(({ id }) => sources.get(id)));
  const faults = stuck.length < held.length ? describeCauses(faulty.filter(({ id }) => blamed.has(id))) : '';
  const causes = [
    faults && record.remedy ? `${faults}. ${describeLadder(record.remedy)}` : faults,
    ...stuck.slice(0, 1).map((node) => `${nameOf(node)}: ${node.note}`),
  ].filter(Boolean);
  const ways = [
    ...(faults && !record.wasReset ? [`"mnme retry ${record.id}" tries again`] : []),
    ...(faults ? [`"mnme schedule --repairs ${record.id} ..." mends them with other work`] : []),
    `"mnme force-release ${record.id} --reason ..." frees them as they are`,
  ];
  return `${count(held.length, 'node')} held. ${causes.join('; ')}. ${ways.join('; ')}`;
}
