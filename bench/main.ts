// Prints each figure beside its baseline from the same run. docs/performance.md gives the method.
import { Command, Option } from 'commander';
import { availableParallelism, cpus } from 'node:os';
import { wholeNumber } from '../src/cli/options.js';
import { table } from '../src/cli/views/style.js';
import { accept } from './accept.js';
import { burst } from './burst.js';
import { decision } from './decision.js';
import { drain } from './drain/main.js';
import { SHAPES } from './drain/traces.js';
import { drift } from './drift.js';
import { isMet, rowOf } from './figure.js';
import { hold } from './hold.js';
import { inBand } from './in-band.js';
import { makespan } from './makespan.js';
import { mesh } from './mesh.js';
import { notices } from './notices.js';
import { overhead } from './overhead.js';
import { pause } from './pause.js';
import { siteSize } from './site-size.js';
import { page } from './page.js';
import { commands } from './commands.js';
import { remediation } from './remediation.js';
import { record } from './record.js';

const BENCHES = {
  decision,
  drain,
  makespan,
  overhead,
  notices,
  'site-size': siteSize,
  accept,
  record,
  drift,
  'in-band': inBand,
  remediation,
  commands,
  page,
  burst,
  pause,
  mesh,
  hold,
};
const usual = Object.keys(BENCHES).filter((name) => name !== 'hold');

const { check, runs, only, ...options } = new Command()
  .option('--check', 'exit non-zero if a target is missed')
  .option('--runs <count>', 'each figure is the median of this many', wholeNumber(1, 99), 3)
  .option('--traces <traces...>', `for drain: job histories by path, or of ${Object.keys(SHAPES).join(', ')}`, [
    'mixed',
  ])
  .option('--faults <file>', "for remediation: InfiniteHBD's fault_trace.json")
  .option('--chart <file>', 'for drain: draw the last trace in this SVG file')
  .addOption(new Option('--only <names...>', 'run just these').choices(Object.keys(BENCHES)).default(usual))
  .parse()
  .opts();

// Exiting ends the servers that a bench has started.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
const figures = [];
for (const name of only) {
  console.error(`Measuring ${name}...`);
  figures.push(...(await BENCHES[name](runs, options)));
}
console.log(`${availableParallelism()} cores, ${cpus()[0].model}, Node ${process.version}; medians of ${runs}\n`);
console.log(table(['FIGURE', 'MNME', 'BASELINE', 'RATIO', 'TARGET', 'MET'], figures.map(rowOf)));
process.exit(check && !figures.every(isMet) ? 1 : 0);
