import {
  allHandlersFinished,
  condition,
  makeContinueAsNewFunc,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  sleep,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { LedgerActivities } from '../../activities/ledger.js';
import {
  claimSignal,
  claimsQuery,
  configureSignal,
  pauseSignal,
  previewQuery,
  summaryQuery,
} from '../../app/messages.js';
import { withEntry, type AuditEntry } from '../../core/audit.js';
import { decide } from '../../core/ledger/decide.js';
import { CAPACITY_BYTES, emptyLedger, STARTING_MAX, type Ledger } from '../../core/ledger/ledger.js';
import type { LedgerEvent, Notice, Policy } from '../../core/ledger/messages.js';
import { openLedger, storeLedger, type StoredLedger } from '../../core/ledger/stored.js';
import { preview, summarise, viewClaims } from '../../core/ledger/views.js';
import { TASK_QUEUE } from '../../core/names.js';
import { markdown, someOf } from '../../core/text.js';
import { answerOrders } from '../answers.js';
import { Outbox } from './outbox.js';

export type AdmissionInput =
  /** A first ledger, or the successor of one that was lost. */
  | { policy: Policy; successor: boolean; capacityBytes?: number; rolloverEvents?: number }
  | { stored: StoredLedger; unsent: Notice[]; rolloverEvents?: number };

const patient = { taskQueue: TASK_QUEUE, startToCloseTimeout: '15m', heartbeatTimeout: '20s' } as const;
const { collectStatements } = proxyActivities<LedgerActivities>({ ...patient, retry: { maximumInterval: '10s' } });
const { patrol, surveyTrays } = proxyActivities<LedgerActivities>({ ...patient, retry: { maximumAttempts: 2 } });

/** Temporal suggests a new run at 4 MB, which a full ledger's own state comes close to. */
const ROLLOVER = { events: 4000, bytes: 8_000_000 };

interface LedgerRun {
  ledger: Ledger;
  outbox: Outbox;
  handle(event: LedgerEvent): void;
  /** The time of the latest decision. */
  decidedAt: number;
}

/** The one workflow that decides which operation may have which nodes. The decisions themselves are in `core/ledger`. */
export async function admission(input: AdmissionInput): Promise<never> {
  const run = openRun(input);
  const { ledger, outbox } = run;
  let wasReset = false;

  const chores = [
    ledger.rebuilding ? rebuild(run, 'successor' in input && !input.successor) : undefined,
    outbox.deliver((notice) => run.handle({ kind: 'bounced', notice })),
    wakeWhenDue(run),
    keepTrayCount(run),
    watchForTerminated(run).then(() => (wasReset = true)),
  ];
  const isLong = (): boolean => {
    const { historyLength, historySize } = workflowInfo();
    return historyLength > (input.rolloverEvents ?? ROLLOVER.events) || historySize > ROLLOVER.bytes;
  };
  const failed = Promise.all(chores).then(() => undefined);
  await Promise.race([failed, condition(() => wasReset || (isLong() && !ledger.rebuilding && outbox.isSmall))]);

  // A signal that is still on its way would be lost with this run.
  outbox.close();
  await condition(() => outbox.isIdle && allHandlersFinished());
  const next = makeContinueAsNewFunc<typeof admission>({ memo: {} });
  // A reset run may come to its end before any patrol has noticed, and what it knows must not be carried on.
  const { runId, originalExecutionRunId } = workflowInfo();
  if (runId !== originalExecutionRunId) return next({ policy: ledger.policy, successor: true });
  return next({
    stored: storeLedger(ledger, run.decidedAt),
    unsent: outbox.unsent(),
    rolloverEvents: input.rolloverEvents,
  });
}

function openRun(input: AdmissionInput): LedgerRun {
  const { ledger, verdicts } =
    'stored' in input ? openLedger(input.stored) : { ledger: newLedger(input), verdicts: [] };
  const outbox = new Outbox([...('unsent' in input ? input.unsent : []), ...verdicts]);
  let audit: AuditEntry[] = [];
  const record = (entry: Omit<AuditEntry, 'at' | 'values'>): void => {
    audit = withEntry(audit, { at: Date.now(), values: {}, ...entry });
    upsertMemo({ audit });
  };

  const run: LedgerRun = {
    ledger,
    outbox,
    decidedAt: 'stored' in input ? input.stored.at : Date.now(),
    handle(event) {
      const before = ledger.pause;
      run.decidedAt = Date.now();
      // Thousands may wait for a rebuild, and each will be told why it waits when that is over.
      outbox.post(
        decide(ledger, event, run.decidedAt).filter(({ answer }) => !ledger.rebuilding || answer.kind !== 'waiting'),
      );
      const { pause } = ledger;
      if (pause === before) return;
      if (pause && pause.cause !== 'admin')
        record({ caller: { name: pause.by, verified: true }, action: 'pause', reason: pause.reason });
      showPause(ledger);
    },
  };

  showPause(ledger);
  setHandler(claimSignal, (...messages) => messages.forEach(run.handle));
  setHandler(configureSignal, (policy?: Policy) =>
    run.handle({ kind: 'configure', policy: { ...ledger.policy, ...policy } }),
  );
  setHandler(summaryQuery, () => summarise(ledger));
  setHandler(claimsQuery, (options) => viewClaims(ledger, options?.withNodes ?? false));
  setHandler(previewQuery, (terms, nodes) => preview(ledger, terms, nodes));
  answerOrders(pauseSignal, async ({ paused, reason }, caller) => {
    const dropped = !paused && ledger.rebuilding ? 'the ledger is still being rebuilt' : undefined;
    record({ caller, action: paused ? 'pause' : 'resume', reason, dropped });
    const wasRebuilt = ledger.pause?.cause === 'rebuild';
    if (dropped || (paused && wasRebuilt)) return dropped;
    // Whoever the rebuild missed is in Temporal's list by now. One that will not say what it holds may hold anything.
    const mute = !paused && wasRebuilt ? (await askOpenOperations()).mute : [];
    if (mute.length > 0) {
      const objection = `these operations have not said what they hold: ${someOf(mute, 10)}; try again, or terminate them`;
      record({ caller, action: 'resume', reason, dropped: objection });
      return objection;
    }
    const pause = { cause: 'admin', by: caller.name, reason, at: Date.now() } as const;
    run.handle(paused ? { kind: 'pause', pause } : { kind: 'resume' });
    return undefined;
  });
  return run;
}

function newLedger({ policy, capacityBytes = CAPACITY_BYTES }: { policy: Policy; capacityBytes?: number }): Ledger {
  return emptyLedger({ policy, capacityBytes, startingMax: STARTING_MAX, rebuilding: true, failuresInARow: 0 });
}

function showPause({ pause }: Ledger): void {
  const paused =
    pause && `**Paused** by ${markdown(pause.by)}: ${markdown(pause.reason)}\n\n\`mnme resume\` lets work start again.`;
  setCurrentDetails(paused ?? 'Admitting operations. The `summary` query shows the queue and the budget.');
}

/** Asks every open operation what it holds. Temporal's list of them can lag, so a person confirms before work resumes. */
async function rebuild(run: LedgerRun, seemsFirst: boolean): Promise<void> {
  const { holders, silent } = await askOpenOperations();
  const unheard = silent.length > 0 ? `; these operations did not answer: ${someOf(silent, 10)}` : '';
  const reason = `the ledger was lost, and has been rebuilt from the open operations${unheard}`;
  const isFirst = seemsFirst && holders + silent.length === 0;
  run.handle({
    kind: 'rebuilt',
    pause: isFirst ? undefined : { cause: 'rebuild', by: 'the ledger', reason, at: Date.now() },
  });
}

function askOpenOperations(): ReturnType<typeof collectStatements> {
  return collectStatements.executeWithOptions({ summary: 'Ask open operations what they hold' }, []);
}

async function wakeWhenDue({ ledger, handle }: LedgerRun): Promise<never> {
  for (;;) {
    const { nextDueAt: alarmAt } = ledger;
    const moved = (): boolean => ledger.nextDueAt !== alarmAt;
    // Temporal has no timer of a century, and a request may name any date.
    const waitMs = Math.min(Math.max(1, alarmAt - Date.now()), 86_400_000);
    if (alarmAt === Infinity) await condition(moved);
    else if (!(await condition(moved, waitMs, { summary: 'Next start time or expiry' }))) handle({ kind: 'tick' });
  }
}

/** Keeps the count of down trays fresh while there is work, and forgets it when there is none. */
async function keepTrayCount({ ledger, handle }: LedgerRun): Promise<never> {
  const isNeeded = (): boolean => ledger.policy.hasBudget && ledger.claims.size > 0;
  for (;;) {
    if (!isNeeded()) handle({ kind: 'survey' });
    await condition(isNeeded);
    const startedAt = Date.now();
    const survey = await surveyTrays
      .executeWithOptions({ summary: 'Count the trays that are down' }, [])
      .catch(() => undefined);
    handle({ kind: 'survey', survey: survey ?? undefined });
    // A large site takes long to read, and must not be read without rest.
    await sleep(Math.max(ledger.policy.livenessMs, Math.min(4 * (Date.now() - startedAt), 300_000)), {
      summary: 'Next count',
    });
  }
}

/** A terminated workflow releases nothing, so look for them. Returns only if this run itself was reset. */
async function watchForTerminated({ ledger, handle }: LedgerRun): Promise<void> {
  for (;;) {
    await condition(() => ledger.claims.size > 0);
    await sleep(ledger.policy.livenessMs, { summary: 'Next look for terminated operations' });
    const report = await patrol
      .executeWithOptions({ summary: 'Look for terminated operations' }, [workflowInfo().originalExecutionRunId])
      .catch(() => undefined);
    if (report?.ledgerWasReset) return;
    report?.events.forEach(handle);
  }
}
