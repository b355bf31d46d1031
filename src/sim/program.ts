import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';

export interface ProgramInput {
  operationId: string;
  nodes: { id: string }[];
  from?: string;
  version?: string;
}

export interface SimProgram {
  /** For the site file. */
  run: string[];
  close(): void;
}

/** A real program for a `command` guard or a check, whose answers come from this process. `signal` tells of its death. */
export async function startProgram(
  answer: (input: ProgramInput, verb: string, signal: AbortSignal) => unknown,
): Promise<SimProgram> {
  const server = createServer((socket) => {
    const hangUp = new AbortController();
    socket.on('error', () => undefined).on('close', () => hangUp.abort());
    const lines = createInterface(socket).on('error', () => undefined);
    lines.once('line', (line) => {
      const [, verb = '', input = ''] = /^(\w+) (.*)$/.exec(line) ?? [];
      Promise.resolve()
        .then(() => answer(JSON.parse(input) as ProgramInput, verb, hangUp.signal))
        .then(
          (output) => socket.end(typeof output === 'string' ? output : JSON.stringify(output)),
          () => socket.resetAndDestroy(),
        );
    });
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  // Bash starts in a fraction of the time that Node would, and a guard is run hundreds of times a minute.
  const relay = `exec 3<>/dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port} && read -r input && echo "$0 $input" >&3 && exec cat <&3`;
  // With a socket for its input, as Node gives it, Bash would read the user's start-up file each time.
  return { run: ['bash', '--norc', '-c', relay], close: () => void server.close() };
}
