import { readFileSync, statSync } from 'node:fs';
import { LIMITS } from '../core/limits.js';
import { messageOf } from '../core/text.js';
import { decodeText } from '../drivers/decode-text.js';

export function readManifest(path: string): string {
  try {
    // UTF-16 takes twice the room. The exact limit is checked on the text.
    if (statSync(path).size > 2 * LIMITS.manifestBytes + 2)
      throw new Error(`it is larger than ${LIMITS.manifestBytes} bytes`);
    const text = decodeText(readFileSync(path));
    // To the API, an empty manifest means the site's default.
    if (text.trim() === '') throw new Error('it is empty');
    return text;
  } catch (error) {
    throw new Error(`cannot read the manifest ${path}: ${messageOf(error)}`, { cause: error });
  }
}
