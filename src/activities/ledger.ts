import { Context } from '@temporalio/activity';
import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import type { Drivers } from '../app/drivers.js';
import { claimSignal, claimsQuery } from '../app/messages/ledger.js';
import { OPERATION_TYPES, STATE_KEY } from '../app/messages/listing.js';
import { statementQuery } from '../app/messages/operation.js';
import {
  describeRun,
  endedAbruptly,
  findRun,
  hasFailingTasks,
  inputOf,
  isRunning,
  listAll,
  neverRan,
  type Run,
} from '../app/runs.js';
import { findDown } from '../app/site-reads.js';
import { startRecovery } from '../app/start-recovery.js';
import { keyOf, unpack } from '../core/ledger/claim.js';
import { groupTrays } from '../core/ledger/groups.js';
import type { LedgerEvent, Message, TrayCount } from '../core/ledger/messages.js';
import type { ClaimView } from '../core/ledger/views.js';
import { LEDGER_ID, operationIdOf, shortRunId, workflowIdOf } from '../core/names.js';
import type { OperationInput } from '../core/operation/input.js';
import { packNodes } from '../core/operation/record.js';
import { worstCaseStatement } from '../core/operation/statements.js';
import { budgetLimit } from '../core/site/budget.js';
import { briefLimits, budgetGroupsOf, groupLimitsOf } from '../core/site/group-budgets.js';
import { isRetired } from '../core/site/retired.js';
import { createWantedCheck } from './current-run.js';

/** So many keys fit beside a full ledger. Any more are only counted, which errs toward less work. */
const DOWN_NAMED_MAX = 15_000;
const concurrency = 8;

export interface LedgerActivities {
  /** Finds claims whose workflows are gone or reset, and starts a recovery for each dead holder. */
  patrol(ledgerRun: string): Promise<{ events: LedgerEvent[]; ledgerWasReset: boolean }>;
  /** Passes every open operation's latest statement to the ledger. `mute` are those of the silent that still run. */
  collectStatements(): Promise<{ holders: number; silent: string[]; mute: string[] }>;
  /** Null if this worker's site file has no budget. */
  surveyTrays(): Promise<TrayCount | null>;
}

export function createLedgerActivities(drivers: Drivers): LedgerActivities {
  const { temporal, inventory } = drivers;
  const ledger = temporal.workflow.getHandle(LEDGER_ID);
  return {
    async patrol(ledgerRun) {
      if (Context.current().info.workflowExecution?.runId !== ledgerRun) return { events: [], ledgerWasReset: true };
      const claims = await ledger.query(claimsQuery);
      // The list can lag, so it only clears claims. Each that it leaves out is looked up for itself.
      const running = await listAll(temporal, `${OPERATION_TYPES} AND ExecutionStatus = 'Running'`);
      const alive = new Set(
        running.map(({ workflowId, runId }) => `${operationIdOf(workflowId)} ${shortRunId(runId)}`),
      );
      const suspects = claims.filter(({ id, run }) => !alive.has(`${id} ${run}`));
      if (suspects.length > 0) await createWantedCheck(temporal)();
      const events = await pMap(suspects, (claim) => examine(temporal, claim), { concurrency });
      return { events: events.flat(), ledgerWasReset: false };
    },

    async collectStatements() {
      const open = `${OPERATION_TYPES} AND (ExecutionStatus = 'Running' OR ${STATE_KEY.name} IN ('In Progress', 'Held'))`;
      const ids = new Set((await listAll(temporal, open)).map(({ workflowId }) => operationIdOf(workflowId)));
      const found = { holders: 0, silent: [] as string[] };
      const statements: Message[] = [];
      const ended = new Set<string>();
      const collect = async (id: string): Promise<void> => {
        const run = await findRun(temporal, id);
        if (!run || !(isRunning(run) || endedAbruptly(run))) return;
        if (!isRunning(run)) ended.add(id);
        const statement = await statementOf(temporal, run);
        if (statement?.kind === 'hold') found.holders++;
        if (statement) statements.push(statement);
      };
      // One operation that cannot answer must not keep the site without a ledger. It is named, for a person to check.
      const isLastTry = Context.current().info.attempt >= 3;
      const excuse = (id: string, error: unknown): void => {
        if (neverRan(error)) return;
        if (!isLastTry) throw error;
        found.silent.push(id);
      };
      await pMap(ids, (id) => collect(id).catch((error: unknown) => excuse(id, error)), { concurrency });
      // In batches, as one run of the ledger may take 10,000 signals.
      await createWantedCheck(temporal)();
      while (statements.length > 0) await ledger.signal(claimSignal, ...statements.splice(0, 50));
      return { ...found, mute: found.silent.filter((id) => !ended.has(id)) };
    },

    async surveyTrays() {
      const { budget, groupBudgets } = drivers;
      if (!budget && groupBudgets.length === 0) return null;
      const topology = await inventory.topology();
      const { nodes, budgetsBy } = topology;
      const trays = [...nodes.values()].filter(({ kind }) => kind === 'compute');
      const down = await findDown(
        drivers,
        trays.filter((tray) => !isRetired(topology, tray)),
      );
      const named = down.slice(0, DOWN_NAMED_MAX);
      const limit = budget ? budgetLimit(budget, trays.length) : trays.length;
      const count = { limit, down: packNodes(named), unnamed: down.length - named.length };
      if (groupBudgets.length === 0) return count;

      // A claim that was granted before the site had these budgets does not know its groups.
      const claims = await ledger.query(claimsQuery, { withNodes: true });
      const reserved = unpack(claims.map((claim) => claim.nodes ?? '').join(''));
      const out = new Set([
        ...named,
        ...trays.filter((tray) => reserved.has(keyOf(tray.id)) && !isRetired(topology, tray)),
      ]);
      const groups = groupTrays(
        [...out].slice(0, DOWN_NAMED_MAX).map((tray) => ({ ...tray, budgetGroups: budgetGroupsOf(tray, budgetsBy) })),
      );
      return { ...count, groupLimits: briefLimits(groupLimitsOf(trays, groupBudgets)), groups };
    },
  };
}

async function statementOf(temporal: Client, run: Run): Promise<Message | null> {
  try {
    return await temporal.workflow.getHandle(run.workflowId, run.runId).query(statementQuery);
  } catch (error) {
    if (isRunning(run) || !hasFailingTasks(error)) throw error;
    if (run.typedSearchAttributes.get(STATE_KEY) === 'Scheduled') return null;
    const id = operationIdOf(run.workflowId);
    const sender = { id, run: shortRunId(run.runId), seq: 1, recovery: run.type === 'recovery' || undefined };
    return { ...sender, ...worstCaseStatement(await inputOf<OperationInput>(temporal, workflowIdOf(id))) };
  }
}

async function examine(temporal: Client, { id, run, recovery, standing }: ClaimView): Promise<LedgerEvent[]> {
  const current = await describeRun(temporal, workflowIdOf(id, recovery));
  const isSameRun = current !== undefined && shortRunId(current.runId) === run;
  if (isRunning(current)) return isSameRun ? [] : [{ kind: 'was-reset', id, run }];

  const clean = current !== undefined && isSameRun && !endedAbruptly(current);
  if (!clean && standing !== 'waiting') await startRecovery(temporal, id);
  return [{ kind: 'gone', id, run, clean }];
}
