// The folder of firmware images. A file is hashed once for as long as it stays unchanged, and never held in memory.
import { createHash } from 'node:crypto';
import { createReadStream, type Stats } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Package } from '../../../core/redfish/manifest.js';
import { messageOf } from '../../../core/text.js';
import { BmcError } from './transport.js';

/** A file that has the hash which its package names. */
export interface CheckedImage {
  bytes: number;
  /** Throws before its end if the file has changed since it was checked. */
  read(): AsyncGenerator<Buffer>;
}

export class Images {
  readonly #hashes = new Map<string, { stamp: string; sha256: Promise<string> }>();

  constructor(private readonly folder: string | undefined) {}

  async check({ file, sha256 }: Package): Promise<CheckedImage> {
    try {
      const path = await this.#locate(file);
      const stats = await stat(path);
      if (!stats.isFile() || stats.size === 0) throw new Error('it is empty, or is not a file');
      const stamp = stampOf(stats);
      const found = await this.#hash(path, stamp);
      if (found !== sha256) throw new Error(`its sha256 is ${found}, which is not the manifest's`);
      return { bytes: stats.size, read: () => readUnchanged(path, stamp) };
    } catch (error) {
      const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      throw new BmcError(
        'unfit',
        `image ${file}: ${isMissing ? `there is no such file in ${this.folder}` : messageOf(error)}`,
      );
    }
  }

  async #locate(file: string): Promise<string> {
    if (!this.folder) throw new Error('the site file has no redfish.images');
    const [folder, path] = await Promise.all([realpath(this.folder), realpath(join(this.folder, file))]);
    if (!path.startsWith(join(folder, sep))) throw new Error('it is a link that leads out of redfish.images');
    return path;
  }

  #hash(path: string, stamp: string): Promise<string> {
    const known = this.#hashes.get(path);
    if (known?.stamp === stamp) return known.sha256;
    const hash = createHash('sha256');
    const sha256 = pipeline(readUnchanged(path, stamp), hash).then(() => hash.digest('hex'));
    this.#hashes.set(path, { stamp, sha256 });
    sha256.catch(() => this.#hashes.delete(path));
    return sha256;
  }
}

async function* readUnchanged(path: string, stamp: string): AsyncGenerator<Buffer> {
  yield* createReadStream(path);
  if (stampOf(await stat(path)) !== stamp) throw new Error('the image changed while it was being read');
}

function stampOf({ ino, size, mtimeMs, ctimeMs }: Stats): string {
  return [ino, size, mtimeMs, ctimeMs].join();
}
