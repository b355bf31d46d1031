// A worker that stops for ever at the steps named in its arguments, and prints each: SITE_FILE TEMPORAL "STEP RACK NTH"...
import { connectTemporal } from '../../src/drivers/temporal.js';
import { startWorkerFor } from '../support/worker.js';

const [siteFile, address, ...stops] = process.argv.slice(2);
const temporal = await connectTemporal({ address, namespace: 'default' });
/** By step and rack, the operations that have come to it. */
const visitors = new Map();

await startWorkerFor({ siteFile, server: { address }, temporal }, (name, run, [first, nodes]) => {
  const { ticket = first, racks, nodes: own = nodes, at } = first ?? {};
  if (!ticket?.id || (name === 'assess' && at !== 'grant')) return run();
  // A host gives its switch back at once, as no rider needs it.
  if (name === 'releaseNodes' && own.every(({ kind }) => kind === 'switch')) return run();
  const step = `${name} ${racks?.[0] ?? own?.[0]?.id.replace(/-\w+$/, '')}`;
  visitors.set(step, new Set(visitors.get(step)).add(ticket.id));
  const stop = `${step} ${[...visitors.get(step)].indexOf(ticket.id) + 1}`;
  if (!stops.includes(stop)) return run();
  console.log(stop);
  return new Promise(() => undefined);
});
console.log('ready');
