// Some names in histories are older than today's words, and cannot change. They are translated here, and nowhere else.

/** By today's name of a field: its stored name, or the names inside it. A list has the names of its items. */
export interface Names {
  readonly [today: string]: string | Names;
}

const NODES: Names = { nodes: { knownAlerts: 'baseline' } };

/** In the input of any of an operation's activities. */
export const INPUT_NAMES: Names = {
  ref: 'ticket',
  details: 'brief',
  watches: { trail: { snapshot: 'baseline' } },
  ...NODES,
};

/** By today's name of the activity. */
export const RESULT_NAMES: Partial<Record<string, Names>> = {
  assess: { knownAlerts: 'baselines' },
  readHeldNodes: NODES,
  readLastStatus: NODES,
  readSnapshots: { snapshot: 'baseline' },
};

export const LEDGER_NAMES: Names = { trayCount: 'survey', turnedAway: 'doorstep' };
/** What a claim waits for until the trays that are down have been counted. */
export const TRAY_COUNT = 'survey';
export const REPLY_SIGNAL = 'notice';
export const DETAILS_QUERY = 'brief';

export function storedActivityName(today: string): string {
  return today === 'readSnapshots' ? 'readBaselines' : today;
}

/** Its type stays today's, as only `fromStored` may look inside. */
export function toStored<T>(value: T, names: Names | undefined): T {
  return renamed(value, names, true) as T;
}

export function fromStored<T>(value: T, names: Names | undefined): T {
  return renamed(value, names, false) as T;
}

function renamed(value: unknown, names: Names | undefined, isStoring: boolean): unknown {
  if (!names || typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => renamed(item, names, isStoring));
  const fields = Object.entries(value).map(([key, field]): [string, unknown] => {
    const own = names[key];
    if (typeof own === 'object') return [key, renamed(field, own, isStoring)];
    const today = Object.keys(names).find((name) => names[name] === key);
    // It would come back under another name.
    if (isStoring && today) throw new Error(`"${key}" is the stored name of "${today}", so no other field can have it`);
    return [(isStoring ? own : today) ?? key, field];
  });
  return Object.fromEntries(fields);
}
