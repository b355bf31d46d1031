const DOTTED_NUMBERS = /^\d{1,15}(?:\.\d{1,15})+$/;

export function hasOrder(version: string): boolean {
  return DOTTED_NUMBERS.test(version.trim());
}

/** Only plain dotted numbers have an order that is sure: 2.0.10 is newer than 2.0.9, and 2.0 is 2.0.0. */
export function isProvablyNewer(version: string, than: string): boolean {
  if (![version, than].every(hasOrder)) return false;
  const [ours = [], theirs = []] = [version, than].map((text) => text.split('.').map(Number));
  for (let at = 0; at < Math.max(ours.length, theirs.length); at++) {
    const difference = (ours[at] ?? 0) - (theirs[at] ?? 0);
    if (difference !== 0) return difference > 0;
  }
  return false;
}

/** A switch puts a word before the number of its build, as in nvos-25.02.1. */
export function nvosBuildOf(version: string): string {
  return version.trim().toLowerCase().replace(/^\D+/, '');
}
