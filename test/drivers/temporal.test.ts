import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { connectTemporal } from '../../src/drivers/temporal.js';

test('a call that waits to be tried again fails when its connection is closed', async () => {
  const server = new Server();
  onTestFinished(() => server.forceShutdown());
  const same = (bytes) => bytes;
  const serve = (rpc, answer) =>
    server.register(`/temporal.api.workflowservice.v1.WorkflowService/${rpc}`, answer, same, same, 'unary');
  let refused = 0;
  serve('GetSystemInfo', (_, reply) => reply(null, Buffer.alloc(0)));
  serve('CountWorkflowExecutions', (_, reply) => (refused++, reply({ code: status.RESOURCE_EXHAUSTED })));
  const port = await promisify(server.bindAsync).call(server, '127.0.0.1:0', ServerCredentials.createInsecure());

  const temporal = await connectTemporal({ address: `127.0.0.1:${port}`, namespace: 'default' });
  const count = () => temporal.workflowService.countWorkflowExecutions({}).catch(({ message }) => message);
  const waiting = count();
  await expect.poll(() => refused).toBeGreaterThan(0);
  await temporal.connection.close();
  expect([await waiting, await count()]).toEqual(Array(2).fill(expect.stringContaining('shut down')));
});
