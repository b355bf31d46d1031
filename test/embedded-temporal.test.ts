import { expect, onTestFinished, test } from 'vitest';
import { connectTemporal } from '../src/drivers/temporal.js';
import { startEmbeddedTemporal } from '../src/server/dev/embedded-temporal.js';
import { scratchDir } from './support/scratch.js';

async function start(options) {
  const server = await startEmbeddedTemporal(options);
  const client = await connectTemporal({ address: server.address, namespace: 'default' });
  onTestFinished(() => client.connection.close().then(server.stop));
  return { server, client };
}

test('the embedded server keeps its data, and moves aside when its port is taken', async () => {
  const dataDir = scratchDir();
  const first = await start({ dataDir });
  await first.client.workflow.start('anything', { workflowId: 'kept', taskQueue: 'nobody' });

  const neighbour = await start({ dataDir: scratchDir(), port: first.server.port });
  expect(neighbour.server.port).not.toBe(first.server.port);
  // From there on, the kernel may give it to a connection before the server listens.
  expect(neighbour.server.port).toBeLessThan(32_768);

  await first.server.stop();
  const again = await start({ dataDir });
  expect((await again.client.workflow.getHandle('kept').describe()).status.name).toBe('RUNNING');
});
