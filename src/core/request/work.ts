import type { NodeKind } from '../site/node.js';
import { someOf } from '../text.js';
import { ACTIVITIES, type Activity } from './request.js';

interface Image {
  name: string;
  manifest: string;
  /** The access token, encrypted. */
  sealedToken?: string;
}

/** What an operation will do, with the site's defaults filled in. */
export interface Work {
  firmware?: Image & { kinds: NodeKind[]; components: string[]; force: boolean };
  nvos?: Image & { version?: string };
  power?: true;
  nmx?: true;
  /** In place of any activity, a person has the nodes for this long. */
  take?: { forMs: number };
  /** Activities that "all" asked for and that cannot run, each with the reason. */
  skipped: { activity: Activity; reason: string }[];
}

export function appliesTo(work: Partial<Work>, activity: Activity, kind: NodeKind): boolean {
  if (activity === 'firmware') return work.firmware?.kinds.includes(kind) ?? false;
  return work[activity] !== undefined && kind === (activity === 'power' ? 'compute' : 'switch');
}

export function activitiesOf(work: Work): Activity[] {
  return ACTIVITIES.filter((activity) => work[activity] !== undefined);
}

/** "firmware GB200 1.3 (BMC), power" */
export function describeWork(work: Work): string {
  if (work.take) return 'hands-on work';
  const describe = (activity: Activity): string => {
    if (activity === 'nvos') return `nvos ${work.nvos?.name}`;
    if (activity !== 'firmware' || !work.firmware) return activity;
    const options = [...work.firmware.components, ...(work.firmware.force ? ['forced'] : [])];
    return `firmware ${work.firmware.name}${options.length > 0 ? ` (${someOf(options, 5)})` : ''}`;
  };
  return activitiesOf(work).map(describe).join(', ');
}
