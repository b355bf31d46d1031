// News of the site as a whole: its pause, its drift, its record and its meshes.
import { readBaseline } from '../../app/baseline.js';
import type { Drivers } from '../../app/drivers.js';
import { readRemediation } from '../../app/faults.js';
import { summaryQuery } from '../../app/messages/ledger.js';
import { noticesOfBaseline } from '../../core/drift/surveys.js';
import { LEDGER_ID } from '../../core/names.js';
import { noticeOfMesh, noticeOfPause, noticeOfRecord } from '../../core/notices/events.js';
import { noticesOfRemediation } from '../../core/remediation/record.js';
import { messageOf } from '../../core/text.js';
import { MINUTE } from '../../core/time.js';
import { siteTime } from '../../drivers/clock.js';
import { meshStatus } from '../../mesh/protocol/status.js';
import type { Outbox } from './outbox.js';

export async function tellOfPause({ temporal }: Drivers, outbox: Outbox): Promise<void> {
  if (!outbox.wants('paused')) return;
  const { pause } = await outbox.inTime(() => temporal.workflow.getHandle(LEDGER_ID).query(summaryQuery));
  if (pause) await outbox.post(noticeOfPause(pause));
}

export async function tellOfDrift({ temporal }: Drivers, outbox: Outbox): Promise<void> {
  if (!outbox.wants('drift')) return;
  const record = await outbox.inTime(() => readBaseline(temporal));
  for (const notice of record ? noticesOfBaseline(record, siteTime()) : []) await outbox.post(notice);
}

export async function tellOfFaults({ temporal, remediation }: Drivers, outbox: Outbox): Promise<void> {
  if (!remediation || !outbox.wants('paused')) return;
  const record = await outbox.inTime(() => readRemediation(temporal));
  for (const notice of record ? noticesOfRemediation(record, siteTime()) : []) await outbox.post(notice);
}

/** A database may be restarted without waking anyone. */
const RECORD_BEHIND_MS = 10 * MINUTE;

/** Every notice of work waits for the record, so silence must not pass for good news. */
export function createRecordWatch({ follower }: Drivers, outbox: Outbox): () => Promise<void> {
  let since: number | undefined;
  return async () => {
    const why = follower.whyBehind();
    since = why === undefined ? undefined : (since ?? siteTime());
    if (why && since && siteTime() - since > RECORD_BEHIND_MS) await outbox.post(noticeOfRecord(why, since));
  };
}

const PASSING_MS = 2000;

type Troubles = Record<string, number>;

/** Takes the troubles that are stored, and returns those of now. One that passes within two seconds is not told. */
export function createMeshWatch({ meshes }: Drivers, outbox: Outbox): (stored: Troubles) => Promise<Troubles> {
  return async (stored) => {
    if (!outbox.wants('mesh')) return {};
    const polls = meshes.map(async ({ nodes, open }) => {
      // One whose files cannot be read is in trouble too, and must not hide the others.
      const { mesh, problems, needsPerson } = await (async () => meshStatus(open()))().catch((error) => ({
        mesh: `of ${nodes[0]}`,
        problems: [messageOf(error)],
        needsPerson: undefined,
      }));
      if (problems.length === 0) return [];
      const since = Object.hasOwn(stored, mesh) ? stored[mesh] : undefined;
      if (since && siteTime() - since > PASSING_MS)
        await outbox.post(noticeOfMesh({ mesh, since, problems, needsPerson, nodes }));
      return [[mesh, since ?? siteTime()] as const];
    });
    return Object.fromEntries((await Promise.all(polls)).flat());
  };
}
