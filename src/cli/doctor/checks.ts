import { resolve } from 'node:path';
import which from 'which';
import type { SiteFile } from '../../config/site-file.js';
import { examine, failure, ok, type Finding } from './finding.js';

const FIX = "name a program on PATH, or give its path from the site file's folder, and make it executable";

/** No check is run, since a burn-in would load nodes that are in use. */
export function checkPrograms({ checks, folder }: SiteFile): Promise<Finding[]> {
  return Promise.all(
    checks.map(({ name, run: [program = ''] }) =>
      examine(`check ${name}`, FIX, async () => {
        const path = await which(program.includes('/') ? resolve(folder, program) : program, { nothrow: true });
        return path ? ok(`${path} can be run, and was not`) : failure(`${program} is not there, or cannot be run`, FIX);
      }),
    ),
  );
}
