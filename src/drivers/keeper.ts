// A process of its own beside each check. It ends all that the check has started, also when the worker that would have
// done so is dead or frozen. Its arguments are the check's tag and timeout, and how long the worker may be silent.
import { readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const [tag = '', timeoutMs, silenceMs] = process.argv.slice(2);
let leader: number | undefined;
let hasEndedByItself = false;

function kill(pid: number): void {
  try {
    process.kill(pid, 'SIGKILL');
  } catch {
    // It has ended already.
  }
}

/** A daemon that has left the session, such as a shared SSH connection, may outlive a check that ended by itself. */
function isOfCheck(pid: string): boolean {
  try {
    const [, , , session] = readFileSync(`/proc/${pid}/stat`, 'latin1').split(') ').at(-1)?.split(' ') ?? [];
    if (Number(session) === leader) return true;
    return !hasEndedByItself && readFileSync(`/proc/${pid}/environ`, 'latin1').includes(tag);
  } catch {
    return false;
  }
}

function endAll(exitCode: number): never {
  if (leader) kill(-leader);
  const killed = new Set<string>();
  // Again and again, as one may have forked meanwhile.
  for (let known = -1; process.platform === 'linux' && known < killed.size;) {
    known = killed.size;
    for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name) && isOfCheck(name))) {
      kill(Number(pid));
      killed.add(pid);
    }
  }
  process.exit(exitCode);
}

setTimeout(endAll, Number(timeoutMs), 0);
const silence = setTimeout(endAll, Number(silenceMs), 1);
createInterface(process.stdin)
  .on('line', (line) => {
    silence.refresh();
    if (line === 'ended') hasEndedByItself = true;
    else if (line) leader = Number(line);
  })
  .on('close', () => endAll(0));
