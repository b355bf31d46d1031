// `mnme doctor` lists the marks that no open operation owns, and `mnme unmark` removes them.
import type { Client } from '@temporalio/client';
import { validate as isUuid } from 'uuid';
import { inNamespace } from '../../app/namespace-guards.js';
import {
  findStrayMarks,
  isOfAnotherNamespace,
  isOpen,
  marksLeft,
  marksWithId,
  readOwners,
  type Marks,
} from '../../app/stray-marks.js';
import { readSiteFile, type SiteFile } from '../../config/site-file.js';
import { nameOf } from '../../core/operation/record.js';
import type { NodeRef } from '../../core/site/node.js';
import { describeStranger, parseOwner } from '../../core/site/owners.js';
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
  return [...new Set(strays.map(({ operationId }) => operationId))].map((owner) => {
    const marks = strays.filter(({ operationId }) => operationId === owner);
    const { operationId, namespace: theirs } = parseOwner(owner);
    const command = ['mnme', 'unmark', operationId, ...flags, ...(theirs ? ['--other-namespace'] : [])];
    const line = command.map(shellWord).join(' ');
    if (!marks.some(({ isStranger }) => isStranger))
      return warning(`operation ${owner} is not open, and still marks ${describe(marks)}`, line);
    const detail = `${describeStranger(owner)} marks ${describe(marks)}, so work on them waits`;
    return warning(`${detail}; make sure that it has ended before you remove its marks`, line);
  });
}

export function unmark(operationId: string, where: Whereabouts & { otherNamespace?: boolean }): Promise<void> {
  return withSite(readSiteFile(where.site), where, async (temporal, guards, nodes) => {
    const all = (await Promise.all(guards.map((guard) => marksWithId(operationId, guard, nodes)))).flat();
    if (all.length === 0 && !isUuid(operationId))
      throw new ExitError(EXIT.refused, `no node has a mark of ${operationId}; give the operation's whole id`);
    const theirs = all.filter(isOfAnotherNamespace);
    // One token gives the same id in every namespace, so an operation of ours may have it too.
    if (where.otherNamespace) return remove(operationId, theirs);

    const owners = await readOwners(temporal);
    if (await isOpen(temporal, owners, operationId)) {
      const instead = `"mnme status ${operationId}" says how to end it`;
      throw new ExitError(EXIT.refused, `operation ${operationId} is open, so its marks stay; ${instead}`);
    }
    const ours = all.filter((marks) => !isOfAnotherNamespace(marks));
    const among = (isWanted: (isReliedOn: boolean) => boolean): Marks[] =>
      ours.map((marks) => ({
        ...marks,
        nodes: marks.nodes.filter((node) => isWanted(owners.isOut(node) && !marks.isStranger)),
      }));
    if (ours.length > 0 || theirs.length === 0)
      await remove(
        operationId,
        among((isReliedOn) => !isReliedOn),
      );

    const out = nodesOf(among((isReliedOn) => isReliedOn)).map(nameOf);
    if (out.length > 0) {
      throw new ExitError(EXIT.refused, `its marks stay on ${someOf(out)}, which an open operation has out of service`);
    }
    if (theirs[0]) {
      const stay = `${describeStranger(theirs[0].operationId)} may be at work, so its marks stay on ${describe(theirs)}`;
      throw new ExitError(EXIT.refused, `${stay}; if you know that it has ended, add --other-namespace`);
    }
  });
}

async function remove(operationId: string, marks: readonly Marks[]): Promise<void> {
  for (const { operationId: owner, guard, nodes } of marks) await guard.release(owner, nodes);
  const left = (await Promise.all(marks.map(marksLeft))).flat();
  if (left.length > 0) throw new Error(`its marks are still on ${describe(left)}`);
  console.log(printable(`Removed the marks of ${operationId} from ${count(nodesOf(marks).length, 'node')}.`));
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
    return await act(temporal, inNamespace(site.guards, temporal), [
      ...(await site.inventory.topology()).nodes.values(),
    ]);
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
