// `mnme doctor` lists the marks that no open operation owns, and `mnme unmark` removes them.
import type { Client } from '@temporalio/client';
import { validate as isUuid } from 'uuid';
import { findStrayMarks, isOpen, marksOf, readOwners, type Marks } from '../../app/stray-marks.js';
import { readSiteFile, type SiteFile } from '../../config/site-file.js';
import { nameOf } from '../../core/operation/record.js';
import type { NodeRef } from '../../core/site/node.js';
import { count, messageOf, printable, someOf } from '../../core/text.js';
import type { Guard } from '../../drivers/guards/guard.js';
import { connectTemporal } from '../../drivers/temporal.js';
import { Closers } from '../../server/closers.js';
import { openSite } from '../../server/open-site.js';
import { EXIT, ExitError } from '../exit.js';
import { ok, warning, type Finding, type Verdict } from './finding.js';

export interface Whereabouts {
  site: string;
  temporal: string;
  namespace: string;
}

export async function checkStrayMarks(file: SiteFile, where: Whereabouts): Promise<Finding[]> {
  const verdicts = await withSite(file, where, findStrayMarks).then(
    (strays) => judgeStrays(strays, where),
    // The check of the guard, the inventory or Temporal says how to mend it.
    (error: unknown): Verdict[] => [{ status: 'skipped', detail: messageOf(error) }],
  );
  return verdicts.map((verdict) => ({ check: 'stray marks', ...verdict }));
}

function judgeStrays(strays: readonly Marks[], { site, temporal, namespace }: Whereabouts): Verdict[] {
  if (strays.length === 0) return [ok('none found')];
  const flags = [
    '--site',
    site,
    '--temporal',
    temporal,
    ...(namespace === 'default' ? [] : ['--namespace', namespace]),
  ];
  return [...new Set(strays.map(({ operationId }) => operationId))].map((id) =>
    warning(
      `operation ${id} is not open, and still marks ${describe(strays.filter(({ operationId }) => operationId === id))}`,
      ['mnme', 'unmark', id, ...flags].map(shellWord).join(' '),
    ),
  );
}

export function unmark(operationId: string, where: Whereabouts): Promise<void> {
  return withSite(readSiteFile(where.site), where, async (temporal, guards, nodes) => {
    const readMarks = async (among: readonly NodeRef[]): Promise<Marks[]> =>
      (await Promise.all(guards.map((guard) => marksOf(operationId, guard, among)))).flat();
    const marked = nodesOf(await readMarks(nodes));
    if (marked.length === 0 && !isUuid(operationId))
      throw new ExitError(EXIT.refused, `no node has a mark of ${operationId}; give the operation's whole id`);
    const owners = await readOwners(temporal);
    if (await isOpen(temporal, owners, operationId)) {
      const instead = `"mnme status ${operationId}" says how to end it`;
      throw new ExitError(EXIT.refused, `operation ${operationId} is open, so its marks stay; ${instead}`);
    }

    const stray = marked.filter((node) => !owners.isOut(node));
    for (const guard of guards) await guard.release(operationId, stray);
    const left = await readMarks(stray);
    if (left.length > 0) throw new Error(`its marks are still on ${describe(left)}`);
    console.log(printable(`Removed the marks of ${operationId} from ${count(stray.length, 'node')}.`));

    const out = marked.filter((node) => owners.isOut(node)).map(nameOf);
    if (out.length > 0) {
      throw new ExitError(EXIT.refused, `its marks stay on ${someOf(out)}, which an open operation has out of service`);
    }
  });
}

async function withSite<T>(
  file: SiteFile,
  { temporal: address, namespace }: Whereabouts,
  act: (temporal: Client, guards: readonly Guard[], nodes: readonly NodeRef[]) => Promise<T>,
): Promise<T> {
  const closers = new Closers();
  try {
    const site = openSite(file);
    closers.add(() => site.close());
    const { tls, apiKey } = file.temporal;
    const temporal = await connectTemporal({ address, namespace, tls, apiKey: apiKey?.() });
    closers.add(() => temporal.connection.close());
    return await act(temporal, site.guards, [...(await site.inventory.topology()).nodes.values()]);
  } finally {
    await closers.close();
  }
}

function nodesOf(marks: readonly Marks[]): NodeRef[] {
  return [...new Set(marks.flatMap(({ nodes }) => nodes))];
}

function describe(marks: readonly Marks[]): string {
  return `${someOf(nodesOf(marks).map(nameOf), 10)} in ${marks.map(({ guard }) => guard.name).join(', ')}`;
}

/** The line is meant to be pasted, and the id in it was read from a node. */
function shellWord(word: string): string {
  return /^[\w./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}
