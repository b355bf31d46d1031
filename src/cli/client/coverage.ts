import { printable } from '../../core/text.js';
import type { Coverage } from '../../gen/mnme/v1/maintenance.js';
import { timeOf } from '../views/style.js';

/** Says what an answer may lack. `from` is how far back it was asked to go, if it went that far. */
export function warnOfGaps(coverage: Coverage | undefined, from?: Date): void {
  if (coverage?.behind) console.error(printable(`Warning: the record is behind: ${coverage.behind}`));
  if (coverage?.since && from && from < coverage.since)
    console.error(`The record begins at ${timeOf(coverage.since)}. Work that ended before then may be missing.`);
}
