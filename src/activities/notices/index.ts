import { Context } from '@temporalio/activity';
import type { Drivers } from '../../app/drivers.js';
import { KEPT_MS, type Notice } from '../../core/notices/notice.js';
import { messageOf } from '../../core/text.js';
import { log } from '../../drivers/log.js';
import { sendNotice, type Receiver } from '../../drivers/webhook.js';
import { createOutbox } from './outbox.js';
import { createMeshWatch, tellOfDrift, tellOfPause } from './site.js';
import { createWorkWatch } from './work.js';

const ROUND_MS_MIN = 500;
/** The bookmark is stored this often. After a crash, the time since then is looked through again. */
const SPELL_MS = 10 * 60_000;
/** Temporal's lists may be this far behind, and its clock from ours. */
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
  const tellOfMeshes = createMeshWatch(drivers, outbox);
  const complain = (error: unknown): undefined => void log.warn(`cannot look for notices: ${messageOf(error)}`);

  async function keepLooking({ since, meshes }: Bookmark): Promise<Bookmark> {
    for (const spellEnd = Date.now() + SPELL_MS; Date.now() < spellEnd;) {
      const startedAt = Date.now();
      const [isWhole, troubles = meshes] = await Promise.all([
        tellOfWork(Math.max(since, startedAt - KEPT_MS)).catch(complain),
        tellOfMeshes(meshes).catch(complain),
        tellOfPause(drivers, outbox).catch(complain),
        tellOfDrift(drivers, outbox).catch(complain),
      ]);
      if (isWhole) since = Math.max(since, startedAt - LAG_MS);
      // A mesh's notice is named after the start of its trouble, which must be stored before it is sent.
      if (Object.keys(troubles).join() !== Object.keys(meshes).join()) return { since, meshes: troubles };
      await Context.current().sleep(Math.max(ROUND_MS_MIN, pollMs, Date.now() - startedAt));
    }
    return { since, meshes };
  }

  return {
    lookForNews(bookmark) {
      const context = Context.current();
      const pulse = setInterval(() => context.heartbeat(), 1000);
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
