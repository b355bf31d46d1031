import { rm } from 'node:fs/promises';

/** A guard or a check that is still ending may write in it. Unlike `rmSync`, this lists the folder again when it retries. */
export const removeFolder = (dir) => rm(dir, { recursive: true, force: true, maxRetries: 5 });
