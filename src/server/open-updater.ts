import type { SiteFile } from '../config/site-file.js';
import { createRmsUpdater } from '../drivers/updaters/rms/updater.js';
import type { Updater } from '../drivers/updaters/updater.js';
import type { Closable } from './closers.js';

export function openUpdater({ rms, credentials }: SiteFile): Closable<Updater> {
  const { address, tls, topologyType } = rms;
  return createRmsUpdater({ address, tls, topologyType, credentials });
}
