// The columns that the site file names. The others stay unread, as they may hold secrets.
import { LIMITS } from '../../../core/limits.js';
import { clip, someOf } from '../../../core/text.js';
import { squash } from './columns.js';
import { isPlaceholder } from './node-row.js';
import type { Row } from './table.js';

/** Returns how to read a row's labels. A label that the table lacks is an error, or its budget would be no limit. */
export function labelReader(
  header: readonly string[],
  labels: readonly string[],
): (row: Row) => Record<string, string> | undefined {
  const positions = labels.map((label) => {
    const [position, second] = header.flatMap((title, at) => (squash(title) === squash(label) ? at : []));
    if (second !== undefined) throw new Error(`the header has two ${label} columns`);
    if (position !== undefined) return [label, position] as const;
    throw new Error(
      `the site file names the column "${label}", and the header has only ${someOf(header.filter(Boolean), 30)}`,
    );
  });
  return ({ cells }) => {
    const values = positions.map(([label, position]) => [label, cells[position] ?? ''] as const);
    const [label, value] = values.find(([, text]) => text.length > LIMITS.nameLength || /\p{Cc}/u.test(text)) ?? [];
    if (value)
      throw new Error(`${label} is "${clip(value, 60)}"; expected at most ${LIMITS.nameLength} characters on one line`);
    const filled = values.filter(([, text]) => text !== '' && !isPlaceholder(text));
    return filled.length > 0 ? Object.fromEntries(filled) : undefined;
  };
}
