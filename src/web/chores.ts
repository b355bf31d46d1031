// What needs a person, and is no held operation.
import type { Backend } from '../api/backend.js';
import { readSchedule, readBaseline } from '../app/baseline.js';
import { readRemediation } from '../app/faults.js';
import { noticesOfBaseline } from '../core/drift/surveys.js';
import type { Chore } from '../core/fleet-page.js';
import type { Notice } from '../core/notices/notice.js';
import { SEE_MESH } from '../core/operation/next-commands.js';
import { isHeldForAPerson } from '../core/remediation/ladder.js';
import { noticesOfRemediation } from '../core/remediation/record.js';
import { messageOf, someOf, shortenIds, count } from '../core/text.js';
import { siteTime } from '../drivers/clock.js';
import { meshStatus } from '../mesh/protocol/status.js';

export async function readChores(backend: Backend): Promise<Chore[]> {
  return (await Promise.all([ofMeshes(backend), ofBaseline(backend), ofRemediation(backend)])).flat();
}

async function ofMeshes({ meshes }: Backend): Promise<Chore[]> {
  const polls = meshes.map(async ({ nodes, open }): Promise<Chore[]> => {
    const chore = (title: string, reason: string): Chore[] =>
      reason ? [{ kind: 'Mesh', title, reason, commands: [SEE_MESH] }] : [];
    try {
      const { mesh, problems, needsPerson } = await meshStatus(open());
      return chore(mesh, needsPerson ?? problems.join('; '));
    } catch (error) {
      return chore(`of ${nodes[0]}`, messageOf(error));
    }
  });
  return (await Promise.all(polls)).flat();
}

async function ofBaseline({ temporal }: Backend): Promise<Chore[]> {
  const record = (await readSchedule(temporal)) && (await readBaseline(temporal));
  // However old a notice is, what it tells of stands.
  return (record ? noticesOfBaseline(record, 0) : []).map((notice) => choreOf('Drift', notice));
}

async function ofRemediation({ temporal, remediation }: Backend): Promise<Chore[]> {
  const record = remediation && (await readRemediation(temporal));
  if (!record) return [];
  // A held one has a card of its own.
  const left = record.faults.filter(({ standing, detail }) => standing === 'left' && !isHeldForAPerson(detail));
  const reason = someOf(
    left.map(({ node, fault, detail }) => `${shortenIds(node)}: ${fault.text} (${detail})`),
    3,
    '; ',
  );
  const notices = [
    ...noticesOfRemediation(record, siteTime()),
    ...(left.length > 0
      ? [{ summary: `${count(left.length, 'fault')} will get no remedy`, reason, command: 'mnme remediation' }]
      : []),
  ];
  return notices.map((notice) => choreOf('Faults', notice));
}

function choreOf(
  kind: Chore['kind'],
  { summary, reason, command }: Pick<Notice, 'summary' | 'reason' | 'command'>,
): Chore {
  return { kind, title: summary, reason, commands: [{ command, effect: 'Next' }] };
}
