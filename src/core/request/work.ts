import type { PackedNodes } from '../ledger/claim.js';
import type { Remedy } from '../remediation/ladder.js';
import type { NodeKind } from '../site/node.js';
import { someOf } from '../text.js';
import { ACTIVITIES, isImage, TRAITS, type Activity } from './activities.js';

interface Image {
  name: string;
  manifest: string;
  /** The access token, encrypted. */
  sealedToken?: string;
}

/** What an operation will do, with the site's defaults filled in. */
export interface Work {
  firmware?: Image & {
    kinds: NodeKind[];
    components: string[];
    force: boolean;
    /** The trays of a domain go as one. */ isTogether?: true;
  };
  nvos?: Image & { version?: string };
  power?: true;
  /** The power is cut where a shutdown does not end. */
  isHard?: true;
  'cold-reboot'?: true;
  nmx?: true;
  /** In place of any activity, a person has the nodes for this long. */
  take?: { forMs: number };
  remedy?: Remedy;
  /** Its tray is held for as long as it is away for repair. */
  retires?: true;
  /** `excludes`: the nodes on which no work may run meanwhile, as it would not know of the tray. */
  reinstates?: { excludes: PackedNodes; drainReason?: string };
  /** Activities that "all" asked for and that cannot run, each with the reason. */
  skipped: { activity: Activity; reason: string }[];
}

export function appliesTo(work: Partial<Work>, activity: Activity, kind: NodeKind): boolean {
  // A firmware manifest narrows it to the kinds that it has images for.
  const kinds = activity === 'firmware' ? work.firmware?.kinds : work[activity] && TRAITS[activity].kinds;
  return kinds?.includes(kind) ?? false;
}

export function activitiesOf(work: Work): Activity[] {
  return ACTIVITIES.filter((activity) => work[activity] !== undefined);
}

export function imagesOf(work: Work): Image[] {
  return ACTIVITIES.filter(isImage).flatMap((activity) => work[activity] ?? []);
}

/** "firmware GB200 1.3 (BMC), power" */
export function describeWork(work: Work): string {
  if (work.take) return 'hands-on work';
  if (work.remedy) return `remedy ${work.remedy.name} (${work.remedy.fault.rule})`;
  if (work.retires ?? work.reinstates) return work.retires ? 'retirement' : 'reinstatement';
  const describe = (activity: Activity): string => {
    if (!isImage(activity)) return activity === 'power' && work.isHard ? 'power (hard)' : activity;
    if (activity !== 'firmware' || !work.firmware) return `${activity} ${work[activity]?.name}`;
    const options = [...work.firmware.components, ...(work.firmware.force ? ['forced'] : [])];
    return `firmware ${work.firmware.name}${options.length > 0 ? ` (${someOf(options, 5)})` : ''}`;
  };
  return activitiesOf(work).map(describe).join(', ');
}

/** What mnme asks for in its own words, and no request can say. */
export type Mending = Pick<Work, 'remedy' | 'retires' | 'reinstates'>;

export function isMending({ remedy, retires, reinstates }: Mending): boolean {
  return Boolean(remedy ?? retires ?? reinstates);
}

/** It needs its nodes empty although no updater has work on them. */
export function isWithoutUpdater(work: Work): boolean {
  return work.take !== undefined || (isMending(work) && activitiesOf(work).length === 0);
}

/** The reason of someone else's drain, which a rule gives this work leave to lift from its tray. */
export function drainToAdopt({ remedy, reinstates }: Mending): string | undefined {
  return (remedy?.fault ?? reinstates)?.drainReason;
}
