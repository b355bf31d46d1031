// Whether the namespace is this site's, and whether its processes run on this site file and on Temporal's time.
import type { Client } from '@temporalio/client';
import { readBinding } from '../../app/binding.js';
import { readOpenWork } from '../../app/open-work.js';
import { readClock, readReports } from '../../app/processes.js';
import type { WrittenSiteFile } from '../../config/site-file.js';
import { objectionToFirstSite, objectionToSite, WAYS_PAST_BINDING, type SiteSeen } from '../../core/site/binding.js';
import { clockTrouble, troublesOf, type Trouble } from '../../core/site/processes.js';
import { count } from '../../core/text.js';
import { hostAheadMs } from '../../drivers/clock.js';
import { failure, ok, warning, type Finding, type Verdict } from './finding.js';

export async function judgeBinding(temporal: Client, seen: SiteSeen | undefined): Promise<Verdict> {
  if (!seen) return { status: 'skipped', detail: 'it needs the inventory' };
  const { namespace } = temporal.options;
  const stored = await readBinding(temporal);
  if (stored) {
    const objection = objectionToSite(namespace, stored.binding, seen);
    return objection ? failure(objection, WAYS_PAST_BINDING) : ok(`it belongs to ${stored.binding.site}`);
  }
  const objection = objectionToFirstSite(namespace, await readOpenWork(temporal), seen);
  return objection ? failure(objection, 'check --site and --namespace') : ok('none yet; the first server gives it one');
}

export async function checkProcesses(temporal: Client, { written }: WrittenSiteFile): Promise<Finding[]> {
  await readClock(temporal);
  const reports = await readReports(temporal);
  const troubles = [...troublesOf(reports, written), ...clockTrouble('this host', hostAheadMs())];
  const findings = (check: string, some: Trouble[], allWell: string): Finding[] =>
    some.length === 0
      ? [{ check, ...ok(allWell) }]
      : some.map(({ stopsWork, detail, fix }) => ({ check, ...(stopsWork ? failure : warning)(detail, fix) }));
  return [
    ...findings(
      'processes',
      troubles.filter(({ about }) => about !== 'clock'),
      reports.length > 0 ? `${count(reports.length, 'process', 'processes')} on this site file` : 'none is running',
    ),
    ...findings(
      'clocks',
      troubles.filter(({ about }) => about === 'clock'),
      "within a minute of Temporal's",
    ),
  ];
}
