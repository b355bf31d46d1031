import { spellOut } from '../core/text.js';

/** JSON that is safe on a terminal. JSON itself escapes only the ASCII controls. */
export function jsonText(value: unknown, indent = 0): string {
  return JSON.stringify(value, null, indent).replace(/[\u007f-\u009f\u2028\u2029\p{Bidi_Control}]/gu, spellOut);
}

/** With an `indent` of 0 it is one line. */
export function printJson(value: unknown, indent = 2): void {
  console.log(jsonText(value, indent));
}
