// A tray that is mended or reinstated by itself must come back on the versions that its domain runs together.
import { someOf } from '../text.js';

/** Of one installer with `together`. A version that cannot be read is undefined. */
export interface Joining {
  installer: string;
  /** What the tray will run. */
  own: string | undefined;
  /** Of the other trays of its domain that are not retired. */
  others: readonly (string | undefined)[];
}

/** Why the tray must not join them, if it must not. */
export function objectionToJoining({ installer, own, others }: Joining): string | undefined {
  if (others.length === 0) return undefined;
  const known = [...new Set(others.flatMap((version) => version ?? []))];
  if (own === undefined || known.length === 0)
    return `its domain runs one version of ${installer}, and ${own ? "no other tray's can" : 'its own cannot'} be read`;
  const differing = known.filter((version) => version !== own);
  if (differing.length === 0) return undefined;
  return `its domain runs ${installer} ${someOf(differing)}, and it would come back on ${own}; give the site's manifest the domain's version, or update the domain first`;
}
