// The agent that bench/mesh.ts measures. It counts at the edge of its host, and tells its parent the work of a round.
import { EventEmitter, once } from 'node:events';
import { pino } from 'pino';
import { startAgent } from '../src/mesh/agent/agent.js';
import { loadRankConfig } from '../src/mesh/protocol/config.js';
import { SimulatedHost, SimulatedSwitch } from '../src/sim/mesh/host.js';

const WARM_UP_ROUNDS = 10;
const ROUNDS = 20;

const spec = JSON.parse(process.argv[2]);
const config = loadRankConfig(spec.config);
const host = new SimulatedHost(spec, new SimulatedSwitch());
const total = { calls: 0, kilobytes: 0, reads: 0 };
const rounds = new EventEmitter();

function count(socket) {
  total.calls++;
  return socket.on('close', () => (total.kilobytes += (socket.bytesRead + socket.bytesWritten) / 1000));
}

const agent = await startAgent(
  config,
  {
    run: (argv) => (total.reads++, host.run(argv)),
    readSysfs: (path) => (total.reads++, host.readSysfs(path)),
    listen: (server, address, port) => host.listen(server.on('connection', count), address, port),
    dial(options) {
      if (options.host === config.mesh.addresses[1]) {
        const { user, system } = process.cpuUsage();
        rounds.emit('begun', { ...total, processorMs: (user + system) / 1000 });
      }
      return count(host.dial(options));
    },
  },
  pino({ level: 'silent' }),
);

async function totalAfter(amount) {
  for (let round = 1; round < amount; round++) await once(rounds, 'begun');
  return (await once(rounds, 'begun'))[0];
}

const [before, after] = [await totalAfter(WARM_UP_ROUNDS), await totalAfter(ROUNDS)];
process.send(Object.fromEntries(Object.keys(after).map((key) => [key, (after[key] - before[key]) / ROUNDS])));
await agent.stop();
process.disconnect();
