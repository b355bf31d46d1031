import { latestOf, type AuditEntry } from '../core/audit.js';
import { faultsOf } from '../core/operation/fault-words.js';
import { describeOpening } from '../core/operation/reasons.js';
import type { NodeRecord, Outcome, Phase, Result, State, Wait } from '../core/operation/record.js';
import type { OperationStory, Story } from '../core/record/story.js';
import type { Activity } from '../core/request/activities.js';
import type { Work } from '../core/request/work.js';
import type { NodeKind, SiteNode } from '../core/site/node.js';
import type * as wire from '../gen/mnme/v1/maintenance.js';
import type { ControllerStateOutcome, LifecycleStatus } from '../gen/nico/forge.js';

export function statusToWire(record: OperationStory['record']): wire.MultiNodeMaintenanceStatus {
  const { id, changedAt, audit } = record;
  return {
    id: { value: id },
    status: lifecycleToWire(record),
    results: record.nodes.filter(({ phase }) => phase !== 'elsewhere').map(nodeResultToWire),
    summary: record.summary,
    createTime: new Date(audit[0]?.at ?? changedAt),
    updateTime: new Date(changedAt),
    audit: latestOf(audit).map((entry) => auditToWire(entry, id)),
    skippedActivities: skippedToWire(record.skipped),
    wait: record.wait && waitToWire(record.wait),
  };
}

function waitToWire({ kind, node = '', operation, until }: Wait): wire.Wait {
  return {
    kind,
    nodeId: node,
    operationId: operation ? { value: operation } : undefined,
    deadline: until ? new Date(until) : undefined,
  };
}

export function lifecycleToWire({
  state,
  reason,
  revision,
  changedAt,
}: Pick<Story['record'], 'state' | 'reason' | 'revision' | 'changedAt'>): LifecycleStatus {
  return {
    state,
    version: `V${revision}-T${changedAt}000`,
    stateReason: { outcome: OUTCOME_OF[state], outcomeMsg: reason },
    sla: undefined,
  };
}

const OUTCOME_OF: Record<State, ControllerStateOutcome> = {
  Scheduled: 'WAIT',
  'In Progress': 'WAIT',
  Held: 'ERROR',
  Completed: 'DO_NOTHING',
  Failed: 'ERROR',
  Cancelled: 'DO_NOTHING',
};

function nodeResultToWire(node: NodeRecord): wire.MultiNodeMaintenanceResult {
  return {
    nodeId: node.id,
    kind: kindToWire(node.kind),
    impactReason: node.why,
    phase: phaseToWire(node.phase),
    activities: node.results.map(resultToWire),
    note: [node.note, node.opened && `it was ${describeOpening(node.opened)}`].filter(Boolean).join('; '),
    hostname: node.hostname ?? '',
    gpus: node.gpus,
    rack: node.rack ?? '',
    target: node.target,
    faults: faultsOf(node),
    repairId: node.movedTo ? { value: node.movedTo } : undefined,
    forced: Boolean(node.wasForced),
    earlierFaults: node.earlierFaults ?? [],
    timeline: node.timeline.map(([phase, at]) => ({ phase: phaseToWire(phase), time: new Date(at) })),
  };
}

function resultToWire({
  activity,
  outcome,
  jobId = '',
  before = '',
  after = '',
  detail = '',
  output = '',
}: Result): wire.ActivityResult {
  const isError = outcome === 'failed' || outcome === 'unknown';
  return {
    activity: activityToWire(activity),
    outcome: outcomeToWire(outcome),
    rmsJobId: jobId,
    versionBefore: before,
    versionAfter: after,
    error: isError ? detail : '',
    note: isError ? '' : detail,
    output,
  };
}

export function nodeToWire({
  id,
  kind,
  rack = '',
  domain = '',
  hostname = '',
  groups,
  labels = {},
  gpus,
}: SiteNode): wire.Node {
  return { id, kind: kindToWire(kind), rack, nvlinkDomain: domain, hostname, groups, labels, gpus };
}

export function auditToWire(
  { at, caller, action, values, reason, dropped = '' }: AuditEntry,
  subjectId: string,
): wire.AuditEntry {
  return {
    time: new Date(at),
    caller: caller.name,
    verified: caller.verified,
    action,
    subjectId,
    values,
    reason,
    dropped,
  };
}

export function skippedToWire(skipped: Work['skipped']): wire.SkippedActivity[] {
  return skipped.map(({ activity, reason }) => ({ activity: activityToWire(activity), reason }));
}

const upper = <Text extends string>(text: Text): Uppercase<Text> => text.toUpperCase() as Uppercase<Text>;

function kindToWire(kind: NodeKind): wire.NodeKind {
  return `NODE_KIND_${upper(kind)}`;
}

export function activityToWire(activity: Activity): wire.Activity {
  return activity === 'cold-reboot' ? 'ACTIVITY_COLD_REBOOT' : `ACTIVITY_${upper(activity)}`;
}

function phaseToWire(phase: Phase): wire.NodePhase {
  return phase === 'elsewhere' ? 'NODE_PHASE_UNSPECIFIED' : `NODE_PHASE_${upper(phase)}`;
}

function outcomeToWire(outcome: Outcome): wire.Outcome {
  return outcome === 'not-run' ? 'OUTCOME_SKIPPED' : `OUTCOME_${upper(outcome)}`;
}
