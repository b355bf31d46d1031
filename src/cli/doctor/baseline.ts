import type { Client } from '@temporalio/client';
import { readBaseline, readSchedule } from '../../app/baseline.js';
import type { SiteFile } from '../../config/site-file.js';
import { suspensionOf } from '../../core/drift/baseline.js';
import type { BaselineSettings } from '../../core/drift/repairs.js';
import { describeRefusals, REFUSAL_ADVICE } from '../../core/drift/logins.js';
import { countLeft, describeFates } from '../../core/drift/surveys.js';
import { someOf } from '../../core/text.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { durationOf, timeOf } from '../views/style.js';
import { examine, ok, warning, type Finding, type Verdict } from './finding.js';

const ANSWER_MS = 15_000;

export async function checkBaseline(
  file: SiteFile,
  address: string | undefined,
  namespace: string,
): Promise<Finding[]> {
  const { baseline } = file;
  if (!baseline) return [];
  if (!address) {
    const detail = `${describe(baseline)}; give --temporal HOST:PORT to see what it has found`;
    return [{ check: 'baseline', status: 'skipped', detail }];
  }
  const look = async (): Promise<Verdict> => {
    const { tls, apiKey } = file.temporal;
    const temporal = await connectTemporal({ address, namespace, tls, apiKey: apiKey?.() });
    return temporal
      .withDeadline(Date.now() + ANSWER_MS, () => judge(temporal, baseline))
      .finally(() => temporal.connection.close());
  };
  return [await examine('baseline', 'check that Temporal and a worker answer', look)];
}

function describe({ everyMs, repair }: BaselineSettings): string {
  return `${repair ? 'repairs' : 'only reports'} drift every ${durationOf(everyMs)}`;
}

async function judge(temporal: Client, settings: BaselineSettings): Promise<Verdict> {
  const schedule = await readSchedule(temporal);
  if (!schedule) return warning('it has no Schedule', '"mnme serve" makes it');
  if (schedule.everyMs !== settings.everyMs)
    return warning(`its Schedule runs every ${durationOf(schedule.everyMs)}`, 'give every server this site file');
  if (!schedule.nextAt)
    return warning('its Schedule is paused', 'temporal schedule toggle --schedule-id baseline --unpause');

  const record = await readBaseline(temporal);
  const suspension = record && suspensionOf(record);
  if (suspension)
    return warning(
      `its repairs are suspended: ${suspension.reason}`,
      'change the manifest, or run "mnme baseline resume"',
    );
  if (!record?.survey) return ok(`${describe(settings)}; no survey has ended yet`);
  const { at, nodes, fates, problem, refusing } = record.survey;
  const when = `at ${timeOf(new Date(at))}`;
  if (problem) return warning(`${when}: ${problem}`, 'correct it, and the next survey tries again');
  if (refusing)
    return warning(
      `${when}: ${describeRefusals(refusing.count)}: ${someOf(refusing.nodes.map(({ id, hostname }) => hostname ?? id))}`,
      REFUSAL_ADVICE,
    );
  const found = `${nodes.current} current, ${nodes.unknown} unknown, ${nodes.drifted} drifted`;
  const detail = `${describe(settings)}; ${when}: ${found}${nodes.drifted ? ` (${describeFates(fates)})` : ''}`;
  return countLeft(fates) > 0 || nodes.unknown ? warning(detail, 'see "mnme drift"') : ok(detail);
}
