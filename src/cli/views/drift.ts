import colors from 'picocolors';
import type { BaselineStatus, FindDriftResponse, NodeDrift, PartVersion } from '../../client/index.js';
import { describeFates } from '../../core/drift/surveys.js';
import { foldHostList } from '../../core/site/hostlist.js';
import { clip, count, printable, someOf } from '../../core/text.js';
import { amountOf, durationOf, shortenIds, table, timeOf, wordFor, wrap, type Screen } from './style.js';

const STATES = ['drifted', 'unknown', 'current'];
const HOSTS_WIDTH = 40;
const ADDRESS = /\b\d{1,3}(\.\d{1,3}){3}(:\d+)?|\[[\da-f:]+\](:\d+)?/gi;

/** Nodes of one kind that run the same. */
interface Group {
  state: string;
  kind: string;
  runs: string;
  names: string[];
}

/** Trouble first, and then the largest. */
function groupsOf(nodes: readonly NodeDrift[]): Group[] {
  const groups = new Map<string, Group>();
  for (const { node, state, parts, problem } of nodes) {
    const [kind, name] = [wordFor(node?.kind ?? ''), node?.hostname || node?.id || ''];
    // An error often names the node or its address, and one fault would then make a row for each.
    const why = problem.replace(ADDRESS, '…').replace(/[\w-]+/g, (word) => (word === node?.id ? '…' : word));
    const runs = [describeParts(parts), why, describeUnchecked(parts)].filter(Boolean).join('; ');
    const key = `${state} ${kind} ${runs}`;
    if (!groups.get(key)?.names.push(name)) groups.set(key, { state, kind, runs, names: [name] });
  }
  const rank = ({ state }: Group): number => STATES.indexOf(state);
  return [...groups.values()].sort((a, b) => rank(a) - rank(b) || b.names.length - a.names.length);
}

/** "BMC, BIOS 1.0 → 2.0; HMC 2.0" */
function describeParts(parts: readonly PartVersion[]): string {
  const namesBy = new Map<string, string[]>();
  for (const { name, installed, wanted, status } of parts) {
    if (status === 'unverified' || status === 'unchecked') continue;
    const versions = status === 'matched' ? installed : `${installed || '?'} → ${wanted}`;
    if (!namesBy.get(versions)?.push(name)) namesBy.set(versions, [name]);
  }
  return [...namesBy].map(([versions, names]) => `${foldHostList(names).join(', ')} ${versions}`).join('; ');
}

function describeUnchecked(parts: readonly PartVersion[]): string {
  const names = new Set(parts.filter(({ status }) => status === 'unchecked').map(({ name }) => name));
  return names.size > 0 ? `not checked: ${[...names].join(', ')}` : '';
}

/** Folds the names that differ only in the number at the end of their head. The pattern parts head from tail. */
function foldHeads(names: readonly string[], pattern: RegExp): string[] {
  const headsBy = new Map<string, string[]>();
  for (const name of names) {
    const [, head = '', tail = name] = pattern.exec(name) ?? [];
    if (!headsBy.get(tail)?.push(head)) headsBy.set(tail, [head]);
  }
  return [...headsBy].flatMap(([tail, heads]) => foldHostList(heads).map((list) => list + tail));
}

/** As many host lists as fit, and a count of the others. */
function hostsOf({ names }: Group, width: number): string {
  // A name's last number, also before a domain, and then the one before it: gpu-r[1-40]-[01-18].example.com.
  const lists = foldHeads(foldHeads(names, /^([\w-]*\d)([a-z_-]*(?:\..*)?)$/i), /^([\w-]*\d)([a-z_-]+[\d[].*)$/i);
  if (width === Infinity) return lists.join(',');
  const shown: string[] = [];
  for (const list of lists.map(shortenIds)) {
    if (shown.length > 0 && [...shown, list].join().length > width) break;
    shown.push(clip(list, width));
  }
  const rest = lists.length - shown.length;
  return `${shown.join()}${rest > 0 ? ` and ${amountOf(rest)} more ${rest === 1 ? 'list' : 'lists'}` : ''}`;
}

/** A row for each group, up to `most` of them. */
export function versionsTable(nodes: readonly NodeDrift[], most: number, hostsWidth = HOSTS_WIDTH): string[] {
  const groups = groupsOf(nodes);
  const rows = groups
    .slice(0, most)
    .map((group) => [group.state, amountOf(group.names.length), group.kind, group.runs, hostsOf(group, hostsWidth)]);
  const hidden = groups.slice(most);
  const hiddenNodes = hidden.reduce((sum, { names }) => sum + names.length, 0);
  return [
    table(['STATE', 'NODES', 'KIND', 'INSTALLED → WANTED', 'HOSTS'], rows),
    ...(hidden.length > 0 ? [`and ${count(hiddenNodes, 'node')} in ${count(hidden.length, 'more group')}`] : []),
  ];
}

/** On a terminal it fits the screen. A pipe gets every group and every host. */
export function driftView({ manifests, leftOut, nodes }: FindDriftResponse, { rows }: Screen): string {
  const counts = STATES.map((state) => `${amountOf(nodes.filter((node) => node.state === state).length)} ${state}`);
  const lines = versionsTable(nodes, Math.max(5, rows - 7), rows === Infinity ? Infinity : HOSTS_WIDTH);
  const unchecked = describeUnchecked(nodes.flatMap(({ parts }) => parts));
  const isCut = rows !== Infinity && lines.some((line) => /\d more |…$/.test(line));
  return [
    ...lines,
    '',
    colors.bold(printable(`Against ${manifests.join(' and ')}: ${counts.join(', ')}${unchecked && `; ${unchecked}`}.`)),
    ...(leftOut > 0 ? [`Left out: ${count(leftOut, 'node')} that the manifests have nothing for.`] : []),
    ...(isCut ? ['To see every group and host, pipe this or give --json.'] : []),
  ].join('\n');
}

export function baselineView(status: BaselineStatus, { columns }: Screen): string {
  const { everySeconds, nextSurveyTime, lastSurvey, suspension, rolloutIds } = status;
  if (everySeconds === 0) return 'The site file has no baseline.';
  const { endTime, nodes = {}, drifted = {}, problem } = lastSurvey ?? {};
  const found = STATES.flatMap((state) => (state in nodes ? `${amountOf(nodes[state] ?? 0)} ${state}` : []));
  const lines = [
    `Surveys every ${durationOf(everySeconds * 1000)}. ${nextSurveyTime ? `The next is at ${timeOf(nextSurveyTime)}` : 'Its Schedule is paused in Temporal'}.`,
    lastSurvey
      ? `Last survey, ${timeOf(endTime)}: ${found.join(', ') || 'it read nothing'}.`
      : 'No survey has ended yet.',
    describeFates(drifted) && `Drifted: ${describeFates(drifted)}.`,
    problem && `Problem: ${problem}`,
    rolloutIds.length > 0 &&
      `Rollouts: ${someOf(
        rolloutIds.map(({ value }) => value),
        5,
      )}`,
    suspension && `Repairs are suspended: ${suspension}. To go on: mnme baseline resume`,
  ];
  return lines.flatMap((line) => (line ? wrap(printable(line), columns) : [])).join('\n');
}
