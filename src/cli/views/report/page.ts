import type { AuditEntry } from '../../../gen/mnme/v1/maintenance.js';
import { gpuHoursInDigits } from '../../../core/drain/words.js';
import { isFinal } from '../../../core/operation/record.js';
import { outOfServiceMs, mergeSpans } from '../../../core/operation/spans.js';
import { splitAtCommands } from '../../../core/text.js';
import { MultiNodeMaintenanceResult } from '../../../gen/mnme/v1/maintenance.js';
import { amountOf, durationOf, reasonOf, shortenIds, stateOf, wordFor } from '../style.js';
import { gpuHoursOf, periodOf, splitOf, spansOf, type Report } from './figures.js';
import { markup, tableOf, type Content, type Markup } from './html.js';
import { STYLE } from './style.js';
import { badge, LEGEND, nodeLanes, unitLanes } from './timeline.js';

/** The fields of a request that need the bypass role. */
const BYPASS =
  /^(danger_skip_\w+|ignored_health_alert_classifications|repairs|release_on_failure|on_grace_expiry|even_if_running)$/;

/** One page with no script and no outside resource, which its own policy forbids as well. */
export function reportPage(report: Report): string {
  const { subject, now } = report;
  const kind = 'units' in subject ? 'Rollout' : 'Operation';
  const [request] = subject.audit;
  const [reason, ...commands] = splitAtCommands(shortenIds(reasonOf(subject)));
  const { from, to } = periodOf(subject, now);
  const lanes = 'units' in subject ? unitLanes(subject, report) : nodeLanes(subject, now);
  const skipped = subject.skippedActivities.map(
    ({ activity, reason }) => markup`<p>Skipped ${wordFor(activity)}: ${reason}</p>`,
  );
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${kind} ${subject.id?.value}</title><style>${STYLE}</style></head><body>
<header><small>${kind} <code>${subject.id?.value}</code></small>
<h1>${shortenIds(subject.summary)}</h1>
<p>${badge(stateOf(subject))} ${reason}</p>
${commands.map((command) => markup`<div><code>${command}</code></div>`)}
<p><small>Asked for by ${request?.caller} at ${utc(from)}${request?.reason && `: “${request.reason}”`}. ${isFinal(stateOf(subject)) ? 'Ended' : 'Still open'} at ${utc(to)}.</small></p></header>
${figures(report)}
${section('Failures', failures(report))}
${section('Bypasses and interventions', interventions(report) || markup`<p>None.</p>`)}
${section('Versions', [versions(report) || markup`<p>Nothing was changed.</p>`, skipped])}
${section("Where the trays' time went", split(report))}
${section('Timeline', [LEGEND, lanes])}
${section('Request', request && tableOf(['Field', 'Value'], Object.entries(request.values)))}
<footer><small>Written by mnme at ${utc(now)}. A node is out of service from its mark, when new work can no longer land on it, to its return. A compute tray counts as ${report.gpusPerTray} GPUs, unless the inventory gives its number.</small></footer>
</body></html>`.source;
}

function section(title: string, content: Content): Content {
  return content && markup`<section><h2>${title}</h2>${content}</section>`;
}

function utc(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}

function nodesOf({ operations }: Report): MultiNodeMaintenanceResult[] {
  return operations.flatMap(({ results }) => results);
}

function hasFailed({ activities, faults }: MultiNodeMaintenanceResult): boolean {
  return (
    faults.length > 0 || activities.some(({ outcome }) => outcome === 'OUTCOME_FAILED' || outcome === 'OUTCOME_UNKNOWN')
  );
}

function isHeld({ phase }: MultiNodeMaintenanceResult): boolean {
  return phase === 'NODE_PHASE_HELD';
}

function figures(report: Report): Markup {
  const { from, to } = periodOf(report.subject, report.now);
  const nodes = nodesOf(report);
  const amount = (test: (node: MultiNodeMaintenanceResult) => boolean): string =>
    amountOf(new Set(nodes.filter(test).map(({ nodeId }) => nodeId)).size);
  const all = {
    duration: durationOf(to - from),
    'nodes impacted': amount(() => true),
    updated: amount(
      (node) => !hasFailed(node) && node.activities.some(({ outcome }) => outcome === 'OUTCOME_SUCCEEDED'),
    ),
    'failed or unknown': amount((node) => hasFailed(node) || node.earlierFaults.length > 0),
    ...(setbacksOf(report).length > 0 && { 'other setbacks': amountOf(setbacksOf(report).length) }),
    'still held': amount(isHeld),
    'GPU-hours out of service': gpuHoursInDigits(gpuHoursOf(report)),
  };
  return markup`<div class="figures">${Object.entries(all).map(([name, value]) => markup`<div><b>${value}</b><small>${name}</small></div>`)}</div>`;
}

function split(report: Report): Content {
  const { booked, working, idle, updating, checking, held } = splitOf(report);
  const rows: [string, number, string][] = [
    ['Still working', working, 'Closed to new work, with a user still on it'],
    ['Idle', idle, 'Empty, and waiting for the other trays'],
    ['Being updated', updating, 'It, or a node that it depends on'],
    ['Being checked', checking, 'From the end of the work until it was back in service'],
    ['Held', held, 'After a failure, until someone acted'],
  ];
  if (booked > 0) rows.unshift(['Booked', booked, 'In service for short jobs. Any gaps between them are not measured']);
  return tableOf(
    ['Tray', 'GPU-hours', 'Meaning'],
    rows.map(([name, amount, meaning]) => [name, gpuHoursInDigits(amount), meaning]),
  );
}

/** Nodes with the same fault share a row: a bad image fails a whole rack in the same words. */
function failures(report: Report): Content {
  const faults = new Map<string, Markup[]>();
  const add = (fault: string, node: MultiNodeMaintenanceResult, job?: string): void => {
    const facts = [
      node.hostname,
      node.rack,
      job && `job ${job}`,
      endOf(node),
      `out for ${durationOf(timeOutOf(node, report))}`,
    ].filter(Boolean);
    const entry = markup`<div><code>${node.nodeId}</code> <small>${facts.join(', ')}</small></div>`;
    faults
      .set(fault, faults.get(fault) ?? [])
      .get(fault)
      ?.push(entry);
  };
  for (const node of nodesOf(report).filter((node) => hasFailed(node) || isHeld(node))) {
    const failed = node.activities.find(({ error }) => error);
    add(
      failed
        ? `${wordFor(failed.activity)} ${wordFor(failed.outcome)}: ${failed.error}`
        : (node.faults.at(-1) ?? `held: ${node.note}`),
      node,
      failed?.rmsJobId,
    );
  }
  for (const node of nodesOf(report)) {
    const isMended = !hasFailed(node) && node.phase === 'NODE_PHASE_RETURNED';
    for (const fault of new Set(node.earlierFaults))
      add(`${isMended ? 'Mended by' : 'Before'} a retry: ${fault}`, node);
  }
  // What is folded is not printed, so only a long list of nodes that did not fail themselves is.
  const rows = [...faults].map(([fault, nodes]) => [
    shortenIds(fault),
    nodes.length <= 3 || !fault.startsWith('held: it depends')
      ? nodes
      : markup`<details><summary>${amountOf(nodes.length)} nodes</summary>${nodes}</details>`,
  ]);
  const all = [
    ...rows,
    ...setbacksOf(report)
      .map(shortenIds)
      .map((setback) => [setback]),
  ];
  return all.length > 0 && tableOf(['What went wrong', 'Nodes'], all);
}

function endOf(node: MultiNodeMaintenanceResult): string {
  if (node.repairId) return `taken over by repair ${node.repairId.value}`;
  if (node.phase !== 'NODE_PHASE_RETURNED') return isHeld(node) ? 'still held' : 'not back yet';
  return node.forced ? 'released by force' : hasFailed(node) ? 'released as it was' : 'returned';
}

/** With its time under a repair. */
function timeOutOf({ nodeId }: MultiNodeMaintenanceResult, { operations, now }: Report): number {
  const spans = operations.flatMap((operation) =>
    operation.results.flatMap((node) => (node.nodeId === nodeId ? spansOf(node, periodOf(operation, now).to) : [])),
  );
  return outOfServiceMs(mergeSpans(spans));
}

/** What went wrong without a fault on any node: a grace that ran out, a unit that was refused, an alert in a soak. */
function setbacksOf({ subject, operations }: Report): string[] {
  const failed = operations.filter(
    (operation) =>
      stateOf(operation) === 'Failed' && !operation.results.some((node) => hasFailed(node) || node.repairId),
  );
  const units =
    'units' in subject ? subject.units.filter(({ state, operationId }) => state === 'Failed' && !operationId) : [];
  return [
    ...failed.map((operation) => `${operation.summary}: ${reasonOf(operation)}`),
    ...units.map(({ label, reason }) => `${label}: ${reason}`),
    ...('units' in subject ? subject.soakFindings : []),
  ];
}

function interventions({ subject, operations }: Report): Content {
  const isBypass = ({ values }: AuditEntry): boolean => Object.keys(values).some((name) => BYPASS.test(name));
  // A rollout's operations repeat its own request.
  const made = new Set(
    'units' in subject
      ? subject.units.flatMap(({ operationId, earlierOperationIds }) =>
          [operationId, ...earlierOperationIds].map((id) => id?.value),
        )
      : [],
  );
  const entries = [...new Set([subject, ...operations])].flatMap(({ id, audit }) =>
    audit.filter((entry, at) => at > 0 || (isBypass(entry) && !made.has(id?.value))),
  );
  const rows = entries
    .sort((a, b) => Number(a.time) - Number(b.time))
    .map(({ time, caller, verified, action, subjectId, values, reason, dropped }) => [
      markup`<time>${utc(Number(time))}</time>`,
      verified ? caller : `${caller} (unverified)`,
      action,
      subjectId !== subject.id?.value && markup`<code>${subjectId}</code>`,
      Object.entries(values)
        .filter(([name]) => action !== 'schedule' || BYPASS.test(name))
        .map(([name, value]) => markup`<div><code>${name}</code> ${value}</div>`),
      dropped ? `${reason} (no effect: ${dropped})` : reason,
    ]);
  return rows.length > 0 && tableOf(['Time', 'Who', 'Action', 'Operation', 'With', 'Reason'], rows);
}

function versions(report: Report): Content {
  const changes = new Map<string, { cells: string[]; nodes: number }>();
  for (const { kind, activities } of nodesOf(report)) {
    for (const { activity, outcome, versionBefore, versionAfter } of activities) {
      if (outcome === 'OUTCOME_PENDING' || outcome === 'OUTCOME_SKIPPED') continue;
      const cells = [wordFor(activity), wordFor(kind), versionBefore, versionAfter, wordFor(outcome)];
      const key = JSON.stringify(cells);
      changes.set(key, { cells, nodes: (changes.get(key)?.nodes ?? 0) + 1 });
    }
  }
  const rows = [...changes.values()].map(({ cells, nodes }) => [...cells, amountOf(nodes)]);
  return rows.length > 0 && tableOf(['Activity', 'Kind', 'Before', 'After', 'Outcome', 'Nodes'], rows);
}
