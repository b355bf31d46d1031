import { count } from '../../../core/text.js';
import { MultiNodeMaintenanceResult, MultiNodeMaintenanceStatus } from '../../../gen/mnme/v1/maintenance.js';
import type { RolloutStatus } from '../../../gen/mnme/v1/rollout.js';
import { standingOf, waveName } from '../rollout-progress.js';
import { byInterest, versionsOf } from '../status.js';
import { durationOf, nameOf, reasonOf, shortenIds, stateOf, wordFor } from '../style.js';
import { outOfServiceMs, overallSpans, periodOf, spansOf, type Period, type Report, type Span } from './figures.js';
import { markup, tableOf, type Content, type Markup } from './html.js';

const PHASES = ['waiting', 'booked', 'draining', 'guarded', 'updating', 'taken', 'returning', 'held'];
/** A rollout's troubled units start unfolded, up to this many. */
const UNFOLDED = 20;

export const LEGEND: Markup = markup`<p class="legend">${PHASES.map((phase) => markup`<span><i class="${phase}"></i>${phase}</span>`)}</p>`;

function lane(spans: readonly Span[], period: Period): Markup {
  const percent = (ms: number): string => ((100 * ms) / Math.max(1, period.to - period.from)).toFixed(2);
  const bars = spans.map(
    ({ phase, from, to }) =>
      markup`<i class="${phase}" style="left:${percent(from - period.from)}%;width:${percent(to - from)}%" title="${phase} ${durationOf(to - from)}"></i>`,
  );
  return markup`<span class="lane">${bars}</span>`;
}

function axis(first: string, { from, to }: Period, last: string): Markup {
  const start = new Date(from).toISOString().slice(11, 19);
  return markup`<div class="row head"><span>${first}</span><span class="axis"><span>${start} UTC</span><span>+${durationOf((to - from) / 2)}</span><span>+${durationOf(to - from)}</span></span><span>Out for</span><span>${last}</span></div>\n`;
}

function row(name: Content, spans: readonly Span[], period: Period, result: Content): Markup {
  const out = outOfServiceMs(spans);
  return markup`<span class="name">${name}</span>${lane(spans, period)}<span>${out > 0 && durationOf(out)}</span><span>${result}</span>`;
}

export function nodeLanes(operation: MultiNodeMaintenanceStatus, now: number): Markup {
  const period = periodOf(operation, now);
  const rows = operation.results.toSorted(byInterest).map((node) => {
    const name = markup`<code title="${node.nodeId}">${nameOf(node)}</code> <small>${node.rack} ${KINDS[node.kind]}</small>`;
    return markup`<div class="row">${row(name, spansOf(node, period.to), period, resultOf(node))}</div>\n`;
  });
  return markup`${axis('Node', period, 'Result')}${rows}`;
}

const KINDS: Record<string, string> = {
  NODE_KIND_COMPUTE: 'tray',
  NODE_KIND_SWITCH: 'switch',
  NODE_KIND_POWER_SHELF: 'shelf',
};

function resultOf({ activities, impactReason, note }: MultiNodeMaintenanceResult): Content {
  if (activities.length === 0) return markup`<small>${shortenIds(note || impactReason)}</small>`;
  return activities.map((result) => {
    const outcome = wordFor(result.outcome);
    const versions = outcome === 'succeeded' && versionsOf(result).replace(' -> ', ' → ');
    return markup`<span class="result ${outcome}" title="${result.error || result.note || result.rmsJobId}">${wordFor(result.activity)} ${versions || outcome}</span> `;
  });
}

/** A lane for each operation, which unfolds into its nodes. The browser lays out only what is unfolded. */
export function unitLanes(rollout: RolloutStatus, { operations, now }: Report): Markup {
  const byId = new Map(operations.map((operation) => [operation.id?.value, operation]));
  const own = periodOf(rollout, now);
  // A held unit may outlast its rollout.
  const period = {
    ...own,
    to: operations.reduce((last, operation) => Math.max(last, periodOf(operation, now).to), own.to),
  };
  const troubled = new Set(
    operations.filter((operation) => ['Held', 'Failed'].includes(stateOf(operation))).slice(0, UNFOLDED),
  );

  const fold = (
    label: string,
    part: string,
    operation: MultiNodeMaintenanceStatus | undefined,
    state?: string,
  ): Content => {
    if (!operation) return undefined;
    const name = markup`${shortenIds(label)} <small>${part}</small>`;
    const result = markup`${badge(state ?? stateOf(operation))} <small>${count(operation.results.length, 'node')}</small>`;
    return markup`<details${troubled.has(operation) && markup` open`}><summary class="row">${row(name, overallSpans(operation, now), period, result)}</summary>
<div class="nodes"><p><code>${operation.id?.value}</code> ${shortenIds(reasonOf(operation))}</p>${nodeLanes(operation, now)}</div></details>\n`;
  };
  const lanes = rollout.units.map(({ label, wave, operationId, repairId, state }) => [
    fold(label, waveName(wave), operationId && byId.get(operationId.value), repairId && state),
    fold(label, 'repair', repairId && byId.get(repairId.value)),
  ]);

  const others = new Map<string, string[]>();
  for (const unit of rollout.units.filter(({ operationId }) => !operationId || !byId.has(operationId.value))) {
    const why = unit.operationId
      ? `${standingOf(unit)}; its record is no longer kept`
      : [standingOf(unit), unit.reason].filter(Boolean).join(': ');
    others
      .set(why, others.get(why) ?? [])
      .get(why)
      ?.push(unit.label);
  }
  const rest = [...others].map(([why, labels]) => [why, labels.length, labels.join(', ')]);
  return markup`${operations.length > 0 && axis('Unit', period, 'State')}${lanes}${rest.length > 0 && tableOf(['Without a timeline', 'Units', 'Which'], rest)}`;
}

export function badge(state: string): Markup {
  return markup`<b class="state" data-state="${state}">${state}</b>`;
}
