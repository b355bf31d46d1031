// A mark that no operation of this namespace accounts for is a holder, whatever the request's bypasses (P2).
import { someOf } from '../text.js';
import { reportsOn, type GuardAnswer } from './guarding.js';
import type { NodeRef } from './node.js';
import { describeStranger, parseOwner } from './owners.js';

/** Why these nodes may not be touched, and the way on. Nothing if no stranger has marked any of them. */
export function findStrangers(nodes: readonly NodeRef[], answers: readonly GuardAnswer[]): string | undefined {
  const marks = nodes.flatMap(({ id, hostname }) =>
    reportsOn(id, answers).flatMap(({ guard, strangers = [] }) =>
      strangers.map((owner) => ({ owner, guard, name: hostname ?? id })),
    ),
  );
  const [first] = marks;
  if (!first) return undefined;
  const theirs = marks.filter(({ owner }) => owner === first.owner);
  const [names, guards] = [new Set(theirs.map(({ name }) => name)), new Set(theirs.map(({ guard }) => guard))];
  const { operationId, namespace } = parseOwner(first.owner);
  const unmark = `"mnme unmark ${operationId}${namespace ? ' --other-namespace' : ''} ..."`;
  return (
    `${describeStranger(first.owner)} has marked ${someOf([...names])} in ${[...guards].join(', ')}, and may be at work there. ` +
    `If you know that it has ended, ${unmark} removes its marks`
  );
}
