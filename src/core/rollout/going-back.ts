// The command that takes a stopped rollout's nodes back to the image that they had.
import { LIMITS } from '../limits.js';
import type { NextCommand } from '../operation/next-commands.js';
import { isImage, type Activity } from '../request/activities.js';
import { activitiesOf, appliesTo } from '../request/work.js';
import { NODE_KINDS, type NodeKind } from '../site/node.js';
import { printable, spellOut } from '../text.js';
import type { RolloutInput } from './input.js';
import { isPending, type RolloutRecord } from './record.js';

/** What its operations and the site add to a rollout's own record. */
export interface Aftermath {
  /** Of the alerts that its nodes have gained. */
  classifications?: readonly string[];
  /** Of the nodes that it changed, if all of them are known. */
  kinds?: readonly NodeKind[];
}

/** Nothing unless it has stopped, and may have put an image on some node. */
export function goingBackFrom(
  { id, work, request, accepted }: RolloutInput,
  { state, units, soak }: RolloutRecord,
  { classifications = [], kinds = NODE_KINDS }: Aftermath = {},
): NextCommand | undefined {
  const hasChanged = units.some(
    (unit) => unit.isProven ?? (!isPending(unit) && unit.state !== 'Scheduled' && !unit.without && !unit.isUntouched),
  );
  // A request is refused if one of its activities applies to none of its nodes.
  const activities = activitiesOf(work).filter((activity) => kinds.some((kind) => appliesTo(work, activity, kind)));
  const images = activities.filter(isImage).map((activity) => work[activity]);
  if (!['Held', 'Failed', 'Cancelled'].includes(state) || !hasChanged || images.length === 0) return undefined;

  const components = (work.firmware?.components ?? []).map((name) => `--component ${shellWord(name)}`);
  const flagsFor = (activity: Activity): string[] => [
    isImage(activity) ? `--${activity} EARLIER_MANIFEST` : `--${activity}`,
    ...(activity === 'firmware' ? ['--force-update', ...components] : []),
  ];
  const ignored = new Set([
    ...request.ignoredHealthAlertClassifications,
    ...(soak?.found?.classifications ?? []),
    ...classifications,
  ]);
  // Work that is still running may be held by the time that the command is run.
  const mayHold = units.some((unit) => unit.state === 'Held' || unit.state === 'In Progress' || unit.repair);
  const words = [
    `mnme rollout --changed-by ${id}`,
    ...activities.flatMap((activity) => flagsFor(activity)),
    ...(images.some((image) => image?.sealedToken) ? ['--access-token-env TOKEN_VARIABLE'] : []),
    // One repair could not take over a domain's worth of held operations.
    ...(accepted.values.unit === 'tray' ? ['--unit tray --drain now'] : []),
    ...(mayHold ? [`--repairs ${id}`] : []),
    ...[...ignored].slice(0, LIMITS.namesPerList).map((name) => `--ignore-alert ${shellWord(name)}`),
  ];
  return { command: words.join(' '), effect: 'Take the nodes that it changed back to the earlier manifest' };
}

/** One word to a shell, whatever it holds, and safe to show on a terminal. */
function shellWord(text: string): string {
  if (/^\w[\w.+:/-]*$/.test(text)) return text;
  if (printable(text) === text) return `'${text.replaceAll("'", "'\\''")}'`;
  // No quote is left inside, so a shell that lacks this form still reads one word.
  return `$'${printable(text.replace(/['\\]/g, spellOut))}'`;
}
