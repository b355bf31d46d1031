import type { SiteFile } from '../config/site-file.js';
import { NO_UPDATER } from '../drivers/updaters/none.js';
import { createRmsUpdater } from '../drivers/updaters/rms/updater.js';
import type { Updater } from '../drivers/updaters/updater.js';
import type { Closable } from './closers.js';

export function openUpdater({ rms, credentials }: SiteFile): Closable<Updater> {
  if (!rms) return NO_UPDATER;
  const { address, tls, topologyType, channel } = rms;
  return createRmsUpdater({ address, tls, topologyType, channel, credentials });
}
