// Temporal's replay checks only which commands a workflow gives. This also checks what they carry.
import { defaultPayloadConverter } from '@temporalio/common';
import { historyFromJSON } from '@temporalio/common/lib/proto-utils';
import { bundleWorkflowCode, DefaultLogger, Worker } from '@temporalio/worker';
import { resolve } from 'node:path';

/** The only fields that may differ from the recorded ones. They are for people, and no decision reads them. */
const WORDING = ['reason', 'dropped', 'problem'];

export async function bundleWithTap() {
  const workflowsPath = resolve('dist/workflows/index.js');
  const { code } = await bundleWorkflowCode({
    workflowsPath,
    preloadModules: [workflowsPath],
    workflowInterceptorModules: [resolve('test/compat/tap.ts')],
    logger: new DefaultLogger('ERROR'),
  });
  return code;
}

/** Replays histories, which are `{ workflowId, history }`, and returns a line for each that goes otherwise than it did. */
export async function replayFailures(code, histories) {
  const given = new Map(histories.map(({ workflowId }) => [workflowId, []]));
  const commands = { callDuringReplay: true, fn: ({ workflowId }, some) => given.get(workflowId).push(...some) };
  const options = { workflowBundle: { code }, sinks: { tap: { commands } } };
  const failures = [];
  for await (const { workflowId, error } of Worker.runReplayHistories(options, histories)) {
    const { history } = histories.find((one) => one.workflowId === workflowId);
    const failure = error?.message ?? firstDifference(history, given.get(workflowId));
    if (failure) failures.push(`${workflowId}: ${failure}`);
  }
  return failures;
}

function firstDifference(history, commands) {
  const { events } = typeof history.events[0].eventId === 'string' ? historyFromJSON(history) : history;
  const recorded = numbered(events.map(payloadOfEvent));
  const replayed = numbered(commands.map(payloadOfCommand));
  const [name, was] = [...recorded].find(([key, text]) => replayed.get(key) !== text) ?? [];
  return name && `the payload of ${name} was ${was}, and is now ${replayed.get(name)}`;
}

/** By name, and by how many of that name came before. */
function numbered(payloads) {
  const seen = new Map();
  return new Map(
    payloads.filter(Boolean).map(([name, value]) => {
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${name} #${seen.get(name)}`, JSON.stringify(value, withoutWording)];
    }),
  );
}

function withoutWording(key, value) {
  if (WORDING.includes(key) && typeof value === 'string') return '';
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

const decode = (payloads) => (payloads ?? []).map((payload) => defaultPayloadConverter.fromPayload(payload));
const decodeFields = (fields) => [Object.keys(fields), decode(Object.values(fields))];
const milliseconds = ({ seconds, nanos }) => Number(seconds ?? 0) * 1000 + Math.round((nanos ?? 0) / 1e6);

function payloadOfEvent(event) {
  const {
    activityTaskScheduledEventAttributes: activity,
    signalExternalWorkflowExecutionInitiatedEventAttributes: signal,
    timerStartedEventAttributes: timer,
    workflowPropertiesModifiedEventAttributes: memo,
    upsertWorkflowSearchAttributesEventAttributes: upsert,
    workflowExecutionContinuedAsNewEventAttributes: next,
    workflowExecutionCompletedEventAttributes: end,
  } = event;
  if (activity) return [`activity ${activity.activityId}`, decode(activity.input?.payloads)];
  if (signal)
    return ['signal', [signal.workflowExecution.workflowId, signal.signalName, decode(signal.input?.payloads)]];
  if (timer) return [`timer ${timer.timerId}`, milliseconds(timer.startToFireTimeout)];
  if (memo) return ['memo', decodeFields(memo.upsertedMemo.fields)];
  // The SDK notes a patch in a search attribute of its own.
  if (upsert && !upsert.searchAttributes.indexedFields.TemporalChangeVersion)
    return ['search attributes', decodeFields(upsert.searchAttributes.indexedFields)];
  if (next) return ['the next run', decode(next.input?.payloads)];
  return end && ['the result', decode(end.result?.payloads)];
}

function payloadOfCommand(command) {
  const {
    scheduleActivity: activity,
    signalExternalWorkflowExecution: signal,
    startTimer: timer,
    modifyWorkflowProperties: memo,
    upsertWorkflowSearchAttributes: upsert,
    continueAsNewWorkflowExecution: next,
    completeWorkflowExecution: end,
  } = command;
  if (activity) return [`activity ${activity.activityId}`, decode(activity.arguments)];
  if (signal) return ['signal', [signal.workflowExecution.workflowId, signal.signalName, decode(signal.args)]];
  if (timer) return [`timer ${timer.seq}`, milliseconds(timer.startToFireTimeout)];
  if (memo) return ['memo', decodeFields(memo.upsertedMemo.fields)];
  if (upsert) return ['search attributes', decodeFields(upsert.searchAttributes.indexedFields)];
  if (next) return ['the next run', decode(next.arguments)];
  return end && ['the result', decode([end.result])];
}
