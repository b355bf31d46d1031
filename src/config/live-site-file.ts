import { statSync } from 'node:fs';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { readWrittenSiteFile, type WrittenSiteFile } from './site-file.js';

/** The disk's faults may pass without an edit. */
const READ_AGAIN_MS = 2000;

export interface LatestSiteFile extends WrittenSiteFile {
  /** By `performance.now()`. */
  readAt: number;
  /** The file on disk cannot be read, and the rest is its last good version. `edition` changes with each edit. */
  broken?: { why: string; edition: string };
}

/** The site file as it is now, for what may change without a restart. */
export function liveSiteFile(path: string): () => LatestSiteFile {
  const read = (): LatestSiteFile => ({ ...readWrittenSiteFile(path), readAt: performance.now() });
  let edition = editionOf(path);
  let file = read();
  return () => {
    const latest = editionOf(path);
    if (latest === edition && !(file.broken && performance.now() - file.readAt > READ_AGAIN_MS)) return file;
    edition = latest;
    try {
      file = read();
    } catch (error) {
      const why = messageOf(error);
      if (why !== file.broken?.why)
        log.error(`no new work starts, and the site file's last good version stays in force: ${why}`);
      file = { ...file, readAt: performance.now(), broken: { why, edition } };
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
