import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Client } from '@temporalio/client';
import { readNamespace } from '../app/namespace.js';
import { startFollower, type Follower } from '../app/record/follower.js';
import { watchForRestore, type RestoreWatch } from '../app/record/restore.js';
import type { SiteFile } from '../config/site-file.js';
import { openStore, type Store } from '../store/store.js';

export interface OpenRecord {
  store: Store;
  follower: Follower;
  restores: RestoreWatch;
  close(): Promise<void>;
}

export function stateFolder(): string {
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'mnme');
}

export async function openStoreOf(temporal: Client, file: SiteFile, folder = stateFolder()): Promise<Store> {
  const { id: namespaceId } = await readNamespace(temporal);
  const url = file.store.url?.();
  return openStore(url ? { namespaceId, url } : { namespaceId, folder });
}

/** Returns once a restore, if there was one, has been dealt with. A database that is down holds nothing up. */
export async function openRecord(temporal: Client, file: SiteFile, folder?: string): Promise<OpenRecord> {
  const store = await openStoreOf(temporal, file, folder);
  const restores = watchForRestore(temporal, store);
  await restores.whenClear();
  const follower = startFollower(temporal, store, restores.suspect);
  return {
    store,
    follower,
    restores,
    close() {
      follower.stop();
      restores.stop();
      return store.close();
    },
  };
}
