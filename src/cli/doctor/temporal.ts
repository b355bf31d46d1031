import type { Client } from '@temporalio/client';
import { findHeldRollouts } from '../../app/held-rollouts.js';
import { summaryQuery } from '../../app/messages/ledger.js';
import { NODES_KEY } from '../../app/messages/listing.js';
import { describeRun, isRunning } from '../../app/runs.js';
import type { WrittenSiteFile } from '../../config/site-file.js';
import { LEDGER_ID } from '../../core/names.js';
import { withoutCommands } from '../../core/operation/next-commands.js';
import type { SiteSeen } from '../../core/site/binding.js';
import { clip, messageOf, someOf } from '../../core/text.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { hasSearchAttributes, missingAttributes, RETENTION_DAYS, retentionDays } from '../../server/namespace.js';
import { findEarlierWorkers } from '../../server/upgrade.js';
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
  const held = (await findHeldRollouts(temporal)).map(
    ({ id, reason }) => `${id}: ${clip(withoutCommands(reason), 200)}`,
  );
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
    `tokens, status and audit are forgotten after ${Number(days.toFixed(2))} d`,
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
