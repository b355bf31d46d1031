import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createRankActivities } from '../../../src/activities/rank.js';
import { connectTemporal, WORKFLOW_BUNDLE } from '../../../src/drivers/temporal.js';
import type { MeshClient } from '../../../src/mesh/protocol/client.js';
import { startEmbeddedTemporal } from '../../../src/server/dev/embedded-temporal.js';
import { FOLDER, SWITCH_ADDRESS } from './rig.js';

export const TEMPORAL_PORT = 7233;
export const TEMPORAL_ADDRESS = `${SWITCH_ADDRESS}:${TEMPORAL_PORT}`;

/** A real server and a worker. The ranks reach them only across the management switch. */
export async function startTemporal(mesh: MeshClient) {
  const options = { dataDir: join(FOLDER, 'temporal') };
  let server = await startEmbeddedTemporal(options);
  // It listens in the drill's own namespace, and follows the server to whatever port it comes back on.
  const relay = createServer((socket) => pipeline(socket, connect(server.port, '127.0.0.1'), socket, () => undefined));
  await once(relay.listen(TEMPORAL_PORT, '0.0.0.0'), 'listening');
  const address = `127.0.0.1:${TEMPORAL_PORT}`;

  // The worker's complaints about the outages that the drill makes would bury the timeline.
  Runtime.install({
    logger: new DefaultLogger('ERROR', () => undefined),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address }),
    taskQueue: 'mnme',
    workflowBundle: { codePath: WORKFLOW_BUNDLE },
    activities: createRankActivities([{ open: () => mesh }]),
  });
  void worker.run();

  return {
    client: await connectTemporal({ address, namespace: 'default' }),
    stop: () => server.stop(),
    start: async () => void (server = await startEmbeddedTemporal(options)),
  };
}
