import { access, constants } from 'node:fs/promises';
import { resolve } from 'node:path';
import type { SiteFile } from '../../config/site-file.js';
import { findProgram } from '../../drivers/run-program.js';
import { examine, failure, ok, type Finding } from './finding.js';

const FIX = "name a program on PATH, or give its path from the site file's folder, and make it executable";

/** None is run, since a burn-in or an install would disturb nodes that are in use. */
export function checkPrograms({ checks, installers, remediation, folder }: SiteFile): Promise<Finding[]> {
  const examineProgram = (what: string, [program = '']: string[]): Promise<Finding> =>
    examine(what, FIX, async () => {
      const path = await findProgram(program, folder);
      return path ? ok(`${path} can be run, and was not`) : failure(`${program} is not there, or cannot be run`, FIX);
    });
  const examineScript = (what: string, path: string): Promise<Finding> =>
    examine(what, "give the script's path from the site file's folder", async () => {
      await access(resolve(folder, path), constants.R_OK);
      return ok(`${path} can be read, and was not submitted`);
    });
  return Promise.all([
    ...checks.map((check) =>
      'run' in check
        ? examineProgram(`check ${check.name}`, check.run)
        : examineScript(`check ${check.name}`, check.sbatch),
    ),
    ...(remediation?.rules ?? []).flatMap(({ name, ladder }) =>
      ladder.flatMap((rung) => (typeof rung === 'string' ? [] : examineProgram(`remedy of ${name}`, rung.run))),
    ),
    ...installers.flatMap(({ name, install, version }) => [
      examineProgram(`installer ${name}`, install),
      examineProgram(`version of ${name}`, version),
    ]),
  ]);
}
