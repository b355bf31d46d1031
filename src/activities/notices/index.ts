import { Context } from '@temporalio/activity';
import type { Drivers } from '../../app/drivers.js';
import { KEPT_MS, type Notice } from '../../core/notices/notice.js';
import { messageOf } from '../../core/text.js';
import { siteTime } from '../../drivers/clock.js';
import { log } from '../../drivers/log.js';
import { sendNotice, type Receiver } from '../../drivers/webhook.js';
import { createOutbox } from './outbox.js';
import { createMeshWatch, createRecordWatch, tellOfDrift, tellOfFaults, tellOfPause } from './site.js';
import { createWorkWatch } from './work.js';

const ROUND_MS_MIN = 500;
/** A slow round is followed by as long a rest, up to this. */
const REST_MS_MAX = 10_000;
/** The bookmark is stored this often. In between, heartbeats carry the progress to the next attempt. */
const SPELL_MS = 10 * 60_000;
/** Temporal's lists may be this far behind. */
const LAG_MS = 5 * 60_000;

export interface Bookmark {
  /** Work that ended before this has been told of. */
  since: number;
  /** When the present trouble of each mesh began. */
  meshes: Record<string, number>;
}

export interface NoticeActivities {
  lookForNews(bookmark: Bookmark): Promise<Bookmark>;
  deliver(receiver: string, notice: Notice): Promise<void>;
}

export function createNoticeActivities(
  drivers: Drivers,
  receivers: readonly Receiver[],
  pollMs: number,
): NoticeActivities {
  const outbox = createOutbox(drivers, receivers);
  const tellOfWork = createWorkWatch(drivers, outbox);
  const tellOfRecord = createRecordWatch(drivers, outbox);
  const tellOfMeshes = createMeshWatch(drivers, outbox);
  const complain = (error: unknown): undefined => void log.warn(`cannot look for notices: ${messageOf(error)}`);

  /** Moves the bookmark on as it goes. */
  async function keepLooking(bookmark: Bookmark): Promise<Bookmark> {
    const { meshes } = bookmark;
    for (const spellEnd = siteTime() + SPELL_MS; siteTime() < spellEnd;) {
      const [startedAt, listedUntil] = [siteTime(), drivers.follower.listedUntil()];
      const [isWhole, troubles = meshes] = await Promise.all([
        tellOfWork(Math.max(bookmark.since, startedAt - KEPT_MS)).catch(complain),
        tellOfMeshes(meshes).catch(complain),
        tellOfPause(drivers, outbox).catch(complain),
        tellOfDrift(drivers, outbox).catch(complain),
        tellOfFaults(drivers, outbox).catch(complain),
        tellOfRecord().catch(complain),
      ]);
      if (isWhole && !drivers.follower.whyBehind()) bookmark.since = Math.max(bookmark.since, listedUntil - LAG_MS);
      // A mesh's notice is named after the start of its trouble, which must be stored before it is sent.
      if (Object.keys(troubles).join() !== Object.keys(meshes).join()) return { ...bookmark, meshes: troubles };
      await Context.current().sleep(Math.max(ROUND_MS_MIN, pollMs, Math.min(siteTime() - startedAt, REST_MS_MAX)));
    }
    return bookmark;
  }

  return {
    lookForNews(stored) {
      const context = Context.current();
      const earlier = context.info.heartbeatDetails as Pick<Bookmark, 'since'> | null | undefined;
      const bookmark = { ...stored, since: earlier?.since ?? stored.since };
      // Only a wrong clock can have left it in the future.
      if (bookmark.since > siteTime()) bookmark.since = siteTime() - LAG_MS;
      const pulse = setInterval(() => context.heartbeat({ since: bookmark.since }), 1000);
      return Promise.race([keepLooking(bookmark), context.cancelled]).finally(() => clearInterval(pulse));
    },
    async deliver(name, notice) {
      const receiver = receivers.find((known) => known.name === name);
      // Another worker may have a newer site file, so this is tried again too.
      if (!receiver) throw new Error(`the site file has no receiver in ${name}`);
      await sendNotice(receiver, notice, Context.current().cancellationSignal);
    },
  };
}
