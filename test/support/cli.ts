import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const MNME = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Runs the built `mnme` as a user would. A non-zero exit is a result, not an error. */
export function mnme(args, { env = {}, cwd = undefined, program = MNME, node = [process.execPath] } = {}) {
  return new Promise((resolve) => {
    const options = { cwd, env: { ...process.env, NO_COLOR: '1', ...env }, maxBuffer: 1 << 28 };
    execFile(node[0], [...node.slice(1), program, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
}
