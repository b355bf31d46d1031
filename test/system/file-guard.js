// A command guard whose state and whose faults are files in a folder of its own: `file-guard.js FOLDER VERB`.
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const [folder, verb] = process.argv.slice(2);
const { operationId, nodes } = JSON.parse(readFileSync(0, 'utf8'));
const has = (name) => existsSync(join(folder, name));

function report({ id }) {
  const blocker = has(`busy ${id}`) ? readFileSync(join(folder, `busy ${id}`), 'utf8') || 'a job' : undefined;
  const closed = blocker ? 'draining' : 'guarded';
  const bootId = has(`boot ${id}`) ? readFileSync(join(folder, `boot ${id}`), 'utf8') : undefined;
  return { id, state: has(`mark ${id} ${operationId}`) ? closed : 'serving', blocker, bootId };
}

while (has(`${verb} hangs`)) {
  writeFileSync(join(folder, 'is hanging'), '');
  await sleep(100);
}
if (nodes.some(({ id }) => has(`${verb} fails on ${id}`))) process.exit(1);
for (const { id } of nodes) {
  if (verb === 'guard') writeFileSync(join(folder, `mark ${id} ${operationId}`), '');
  if (verb === 'release') rmSync(join(folder, `mark ${id} ${operationId}`), { force: true });
}
const answered = nodes.filter(({ id }) => !has(`silent on ${id}`));
if (verb === 'status') console.log(has('garbled') ? 'oops' : JSON.stringify({ nodes: answered.map(report) }));
