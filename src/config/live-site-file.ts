import { statSync } from 'node:fs';
import { messageOf } from '../core/text.js';
import { log } from '../drivers/log.js';
import { readSiteFile, type SiteFile } from './site-file.js';

/** The site file as it is now, for what may change without a restart. A broken edit leaves the last good one in force. */
export function liveSiteFile(path: string): () => SiteFile {
  const stampNow = (): string => {
    const stats = statSync(path, { throwIfNoEntry: false });
    return `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
  };
  let stamp = stampNow();
  let file = readSiteFile(path);
  return () => {
    const latest = stampNow();
    if (latest === stamp) return file;
    stamp = latest;
    try {
      file = readSiteFile(path);
    } catch (error) {
      log.error(`the site file's last good version stays in force: ${messageOf(error)}`);
    }
    return file;
  };
}
