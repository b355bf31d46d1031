// Preloaded into `mnme`, so that it has loaded its code and starts when its standard input ends. On a busy machine,
// loading takes a good part of the drill's short grace.
import { once } from 'node:events';
import '../../../dist/cli/mesh/actions.js';
import '../../../dist/mesh/agent/reporter.js';

console.log('loaded');
await once(process.stdin.resume(), 'end');
