// Records the embedded database, with one operation held and another queued behind it.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { startStack } from '../../support/stack.js';
import { keep, version } from './keep.js';

const { sim, dir, server, nextRack, schedule, until } = await startStack();
const { trays, switches } = nextRack();
sim.failOnce(trays[1].id, 'firmware');
await until(await schedule(trays[1], undefined, { idempotencyToken: 'held', reason: 'recorded' }), 'Held');
await until(await schedule(switches[0], undefined, { idempotencyToken: 'queued' }), /which is held/);

server.process.kill('SIGKILL');
await once(server.process, 'exit');
keep(`database-${version}.tar.gz`, execFileSync('tar', ['-czf', '-', '-C', dir, 'temporal.db', 'temporal.db-wal']));
rmSync(dir, { recursive: true });
process.exit(0);
