import type { Client } from '@temporalio/client';
import pMap from 'p-map';
import { summaryQuery } from '../../app/messages/ledger.js';
import { NODES_KEY, STATE_KEY } from '../../app/messages/listing.js';
import { readReports } from '../../app/processes.js';
import { describeRun, isRunning, listAll, readProgress } from '../../app/runs.js';
import type { WrittenSiteFile } from '../../config/site-file.js';
import { LEDGER_ID, operationIdOf } from '../../core/names.js';
import { withoutCommands } from '../../core/operation/next-commands.js';
import type { SiteSeen } from '../../core/site/binding.js';
import { clip, messageOf, someOf } from '../../core/text.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { hasSearchAttributes, missingAttributes, RETENTION_DAYS, retentionDays } from '../../server/namespace.js';
import { openStoreOf } from '../../server/open-record.js';
import { findEarlierWorkers } from '../../server/upgrade.js';
import { timeOf } from '../views/style.js';
import { examine, failure, ok, warning, type Finding, type Verdict } from './finding.js';
import { checkProcesses, judgeBinding } from './processes.js';

const ANSWER_MS = 15_000;
const RIGHTS = "check that mnme's certificate or API key may read the namespace";

export async function checkTemporal(
  file: WrittenSiteFile,
  address: string,
  namespace: string,
  seen: SiteSeen | undefined,
): Promise<Finding[]> {
  let temporal: Client;
  try {
    temporal = await connectTemporal({ address, namespace, tls: file.temporal.tls, apiKey: file.temporal.apiKey?.() });
  } catch (error) {
    const fix = 'check --temporal, and the TLS files or API key under temporal in the site file';
    return [{ check: 'Temporal', ...failure(messageOf(error), fix) }];
  }
  const findings = await temporal.withDeadline(Date.now() + ANSWER_MS, () => checkNamespace(temporal, file, seen));
  await temporal.connection.close();
  return [{ check: 'Temporal', ...ok(address) }, ...findings];
}

async function checkNamespace(temporal: Client, file: WrittenSiteFile, seen: SiteSeen | undefined): Promise<Finding[]> {
  const { namespace } = temporal.options;
  let days: number | undefined;
  const existence = await examine('namespace', RIGHTS, async () => {
    days = await retentionDays(temporal);
    if (days !== undefined) return ok(namespace);
    return warning(`there is no namespace ${namespace}`, '"mnme serve" creates it; on Temporal Cloud, do so yourself');
  });
  if (days === undefined) return [existence];

  return [
    existence,
    { check: 'retention', ...judgeRetention(namespace, days) },
    await examine('record', 'check store in the site file, and that its user may create a schema', () =>
      judgeRecord(temporal, file),
    ),
    await examine('search attributes', RIGHTS, () => judgeAttributes(temporal)),
    await examine("namespace's site", RIGHTS, () => judgeBinding(temporal, seen)),
    ...(await checkProcesses(temporal, file).catch((error: unknown) => [
      { check: 'processes', ...failure(messageOf(error), RIGHTS) },
    ])),
    await examine('ledger', 'start "mnme serve" with --role worker or both, so that a worker answers', () =>
      askLedger(temporal),
    ),
    await examine('rollouts', RIGHTS, () => judgeRollouts(temporal)),
    ...(await findForgottenWorkers(temporal)),
  ];
}

async function judgeRecord(temporal: Client, file: WrittenSiteFile): Promise<Verdict> {
  if (!file.store.url) {
    const hosts = new Set((await readReports(temporal)).map(({ name }) => name.split(' on ').at(-1)));
    if (hosts.size <= 1) return ok('a file on the host that runs mnme');
    return warning(
      `each of ${hosts.size} hosts keeps a file of its own, and one that is replaced gets back only what Temporal still has`,
      'give them one PostgreSQL database, with store in the site file',
    );
  }
  const store = await openStoreOf(temporal, file);
  const listed = await store.bookmark('listed').finally(store.close);
  return ok(listed ? `in PostgreSQL, from ${timeOf(new Date(listed.since))} on` : 'in PostgreSQL, and not filled yet');
}

async function judgeAttributes(temporal: Client): Promise<Verdict> {
  const { namespace } = temporal.options;
  if (!(await hasSearchAttributes(temporal)))
    return warning('some are missing', `start "mnme serve", or ${missingAttributes(namespace)}`);
  if (await hasSearchAttributes(temporal, [NODES_KEY])) return ok('all there');
  return warning(
    `without ${NODES_KEY.name}, the Web UI cannot find an operation by its node`,
    `temporal operator search-attribute create --namespace ${namespace} --name ${NODES_KEY.name} --type KeywordList`,
  );
}

async function judgeRollouts(temporal: Client): Promise<Verdict> {
  if (!(await hasSearchAttributes(temporal))) return { status: 'skipped', detail: 'they need the search attributes' };
  const query = `WorkflowType = 'rollout' AND ExecutionStatus = 'Running' AND ${STATE_KEY.name} = 'Held'`;
  // It may run where the record is not, so it asks Temporal.
  const held = await pMap(await listAll(temporal, query), async (run, at) => {
    const reason = at < 3 ? (await readProgress(temporal, run).catch(() => undefined))?.reason : undefined;
    return `${operationIdOf(run.workflowId)}: ${clip(withoutCommands(reason ?? 'its workflow does not answer'), 200)}`;
  });
  if (held.length === 0) return ok('none waits for a person');
  return warning(`held: ${someOf(held, 3, '; ')}`, 'see "mnme rollout status ID", and then resume or abort it');
}

async function findForgottenWorkers(temporal: Client): Promise<Finding[]> {
  const finding = await examine('upgrade', RIGHTS, async () => {
    const workers = await findEarlierWorkers(temporal);
    if (workers.length === 0) return ok('');
    return warning(
      `in the last five minutes, workers of an earlier release have run: ${someOf(workers)}`,
      'stop any that still runs',
    );
  });
  return finding.status === 'ok' ? [] : [finding];
}

function judgeRetention(namespace: string, days: number): Verdict {
  if (days >= RETENTION_DAYS) return ok(`${days} d`);
  return warning(
    `a record that is lost gets back only the last ${Number(days.toFixed(2))} d`,
    `temporal operator namespace update --namespace ${namespace} --retention ${RETENTION_DAYS}d`,
  );
}

async function askLedger(temporal: Client): Promise<Verdict> {
  const run = await describeRun(temporal, LEDGER_ID);
  if (!run) return warning('it has not started', '"mnme serve" starts it');
  if (!isRunning(run)) return failure('it was terminated', '"mnme serve" rebuilds it; then run "mnme resume"');
  const { pause, running, waiting, held } = await temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery);
  const counts = `${running} running, ${waiting} waiting, ${held} held`;
  const detail = pause ? `the site is paused by ${pause.by}: ${pause.reason}` : counts;
  const fixes = [held > 0 && 'see "mnme list --state Held"', pause && 'when it is safe, run "mnme resume"'].filter(
    Boolean,
  );
  return fixes.length > 0 ? warning(detail, fixes.join('; ')) : ok(counts);
}
