// The topology file that Slurm itself would read.
import { realpath, stat } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { decodeText } from '../../../decode-text.js';
import { domainsAmong, type Domains } from './blocks.js';
import { parseConf } from './conf.js';
import { parseYaml } from './yaml.js';

/** Slurm ignores a topology.conf that has a topology.yaml beside it. A site may name it through a link. */
export async function topologyInForce(path: string): Promise<string> {
  for (const conf of [path, await unlessAbsent(realpath(path))]) {
    if (conf === undefined || basename(conf) !== 'topology.conf') continue;
    const yaml = join(dirname(conf), 'topology.yaml');
    if (await unlessAbsent(stat(yaml))) return yaml;
  }
  return path;
}

export function parseTopology(path: string, bytes: Buffer): Domains {
  return domainsAmong((/\.ya?ml$/i.test(path) ? parseYaml : parseConf)(decodeText(bytes)));
}

/** A file that cannot be looked at may be there. */
function unlessAbsent<T>(look: Promise<T>): Promise<T | undefined> {
  return look.catch((error: NodeJS.ErrnoException) => (error.code === 'ENOENT' ? undefined : Promise.reject(error)));
}
