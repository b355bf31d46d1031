// A site's check whose verdicts a test gives. The program is real, and passes its input to this process.
import { once } from 'node:events';
import { createServer, type AddressInfo } from 'node:net';
import { createInterface } from 'node:readline';

/** `faultOf(node, operationId)` says why a node fails, if it does, and may take its time. */
export async function startCheck(faultOf, name = 'burn-in') {
  /** Every run that has begun. One that was cut off has no `endedAt`. */
  const runs = [];
  const server = createServer((socket) => {
    socket.on('error', () => undefined);
    const lines = createInterface(socket).on('error', () => undefined);
    lines.once('line', async (line) => {
      const { operationId, nodes } = JSON.parse(line);
      const run = { operationId, nodes, startedAt: Date.now(), endedAt: undefined, passed: [], isOpen: true };
      runs.push(run);
      socket.on('close', () => (run.isOpen = false));
      const faults = await Promise.all(nodes.map((node) => faultOf(node, operationId)));
      if (!run.isOpen) return;
      const verdicts = nodes.map(({ id }, at) => ({ id, ok: !faults[at], detail: faults[at] || undefined }));
      Object.assign(run, { endedAt: Date.now(), passed: verdicts.filter(({ ok }) => ok).map(({ id }) => id) });
      socket.end(JSON.stringify({ nodes: verdicts }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const relay = `exec 3<>/dev/tcp/127.0.0.1/${(server.address() as AddressInfo).port} && cat >&3 && exec cat <&3`;
  return { config: { name, run: ['bash', '-c', relay] }, runs, stop: () => void server.close() };
}
