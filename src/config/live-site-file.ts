import { statSync } from 'node:fs';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { readWrittenSiteFile, type WrittenSiteFile } from './site-file.js';

/** The disk's faults may pass without an edit. */
const READ_AGAIN_MS = 2000;

export interface LatestSiteFile extends WrittenSiteFile {
  /** The file on disk cannot be read, and the rest is its last good version. `edition` changes with each edit. */
  broken?: { why: string; edition: string };
}

/** The site file as it is now, for what may change without a restart. */
export function liveSiteFile(path: string): () => LatestSiteFile {
  let [edition, readAt] = [editionOf(path), 0];
  let file: LatestSiteFile = readWrittenSiteFile(path);
  return () => {
    const latest = editionOf(path);
    if (latest === edition && !(file.broken && performance.now() - readAt > READ_AGAIN_MS)) return file;
    [edition, readAt] = [latest, performance.now()];
    try {
      file = readWrittenSiteFile(path);
    } catch (error) {
      const why = messageOf(error);
      if (why !== file.broken?.why)
        log.error(`no new work starts, and the site file's last good version stays in force: ${why}`);
      file = { ...file, broken: { why, edition } };
    }
    return file;
  };
}

function editionOf(path: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(path);
    return `${ino} ${size} ${ctimeMs}`;
  } catch {
    return '';
  }
}
