// Freezes and closed windows that come and go in the site file, and the promise that no work begins in them.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse, stringify } from 'yaml';
import type { Mutation } from '../../src/sim/record.js';

const HOUR = 3_600_000;
/** Nothing can see an edit that comes between the last look at the calendar and the call to RMS. */
const UNSEEN_MS = 3000;

/** Of the whole site by a freeze, or of one rack by a window that opens half a day later. */
interface Closure {
  rack?: string;
  from: number;
  to: number;
}

export function calendarIn(...siteFiles: string[]) {
  const closures: Closure[] = [];
  const clock = (hours: number) => new Date(Date.now() + hours * HOUR).toISOString().slice(11, 16);

  function save() {
    const open = closures.filter(({ to }) => to === Infinity);
    const windows = open.flatMap(({ rack }) =>
      rack ? { from: clock(12), to: clock(13), zone: 'UTC', where: { rack } } : [],
    );
    const freezes = open.flatMap(({ rack, from }) =>
      rack ? [] : { from: new Date(from).toISOString(), to: new Date(from + 48 * HOUR).toISOString(), reason: 'chaos' },
    );
    for (const siteFile of siteFiles) {
      writeFileSync(`${siteFile}.new`, stringify({ ...parse(readFileSync(siteFile, 'utf8')), windows, freezes }));
      renameSync(`${siteFile}.new`, siteFile);
    }
  }

  /** Returns how to open it again. */
  function close(rack?: string) {
    const closure = { rack, from: Date.now(), to: Infinity };
    closures.push(closure);
    save();
    return () => {
      closure.to = Date.now();
      save();
    };
  }

  return {
    close,
    closeFor: (ms: number, rack?: string) => sleep(ms).then(close(rack)),
    forbids: ({ at, rack }: Mutation & { at: number }) =>
      closures.some((closure) => (closure.rack ?? rack) === rack && closure.from + UNSEEN_MS < at && at < closure.to),
  };
}
