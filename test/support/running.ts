import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { MNME } from './cli.js';
import './state-folder.js';

/** For `mnme dev`. Two that start at once would both find the usual ports free, so only its own tests use those. */
export const ANY_PORTS = ['api', 'temporal', 'ui', 'web'].flatMap((name) => [`--${name}-port`, '0']);

/** Starts a command of the built `mnme` that stays up, and waits until it prints something that matches `ready`. */
export async function launch(
  args,
  ready,
  { env = {}, cwd = undefined, program = MNME, node = [process.execPath] } = {},
) {
  const child = spawn(node[0], [...node.slice(1), program, ...args], {
    cwd,
    env: { ...process.env, NO_COLOR: '1', MNME_LOG_LEVEL: 'info', ...env },
  });
  const closed = once(child, 'close');
  let output = '';
  const found = await new Promise((resolve, reject) => {
    const hear = (chunk) => {
      output += chunk;
      if (ready.test(output)) resolve(ready.exec(output));
    };
    child.stdout.on('data', hear);
    child.stderr.on('data', hear);
    void closed.then(([code]) => reject(new Error(`mnme ${args[0]} exited with ${code}: ${output}`)));
  });
  return {
    pid: child.pid,
    found,
    output: () => output,
    exitCode: closed.then(([code]) => code),
    /** Resolves to the exit code. */
    stop: async (signal = 'SIGKILL') => (child.kill(signal), (await closed)[0]),
  };
}

/** `mnme serve` in a process of its own, on a free port. */
export async function serve(site, temporal, { args = [], ...options } = {}) {
  const command = ['serve', '--site', site, '--temporal', temporal, '--listen', '127.0.0.1:0', ...args];
  const running = await launch(command, /^.*"msg":"serving".*\n/m, options);
  const lines = () => running.output().match(/^\{.*\}$/gm);
  return { ...running, address: JSON.parse(running.found[0]).api, log: () => lines().map((line) => JSON.parse(line)) };
}
