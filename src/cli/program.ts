import { Command } from 'commander';
import { readFileSync } from 'node:fs';
import { addExamples } from './examples.js';
import { refused } from './exit.js';

const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')) as {
  version: string;
};

type Load = () => Promise<Command | Command[]>;

/** Every command by its name, in the groups of `mnme --help`. Loading them all takes longer than most take to run. */
const GROUPS: Record<string, Record<string, Load>> = {
  'Try it:': {
    demo: async () => (await import('./dev/commands.js')).demoCommand(),
    dev: async () => (await import('./dev/commands.js')).devCommand(),
    sim: async () => (await import('./sim.js')).simCommand(),
    rehearse: async () => (await import('./rehearse/command.js')).rehearseCommand(),
  },
  'Ask for work:': {
    plan: async () => (await import('./client/schedule.js')).planCommand(),
    schedule: async () => (await import('./client/schedule.js')).scheduleCommand(),
    rollout: async () => (await import('./client/rollout.js')).rolloutCommand(),
  },
  'Work by hand:': {
    take: async () => (await import('./client/take.js')).takeCommand(),
    'extend give-back': async () => (await import('./client/take.js')).takeOrderCommands(),
    'retire reinstate': async () => (await import('./client/remediation.js')).retirementCommands(),
  },
  'Look:': {
    fleet: async () => (await import('./client/fleet.js')).fleetCommand(),
    list: async () => (await import('./client/operations.js')).listCommand(),
    status: async () => (await import('./client/operations.js')).statusCommand(),
    watch: async () => (await import('./client/watch.js')).watchCommand(),
    report: async () => (await import('./client/report.js')).reportCommand(),
    nodes: async () => (await import('./nodes.js')).nodesCommand(),
    node: async () => (await import('./client/node.js')).nodeCommand(),
    drift: async () => (await import('./client/drift.js')).driftCommand(),
    baseline: async () => (await import('./client/drift.js')).baselineCommand(),
    remediation: async () => (await import('./client/remediation.js')).remediationCommand(),
    audit: async () => (await import('./client/site.js')).auditCommand(),
  },
  'Step in:': {
    'cancel abort retry force-release': async () => (await import('./client/operations.js')).orderCommands(),
    pause: async () => (await import('./client/site.js')).pauseCommand(),
    resume: async () => (await import('./client/site.js')).resumeCommand(),
    'drop-check': async () => (await import('./client/site.js')).dropCheckCommand(),
  },
  'Run it:': {
    init: async () => (await import('./init/command.js')).initCommand(),
    login: async () => (await import('./login.js')).loginCommand(),
    serve: async () => (await import('./serve.js')).serveCommand(),
    'doctor unmark': async () => (await import('./doctor/command.js')).doctorCommands(),
    mesh: async () => (await import('./mesh/index.js')).meshCommand(),
  },
};

/** With only the commands that a command line which begins with this word can need. */
export async function createProgram(firstWord = ''): Promise<Command> {
  const program = new Command('mnme').description('Maintenance and mesh supervision for GPU fleets').version(version);
  const all = Object.entries(GROUPS).flatMap(([heading, group]) =>
    Object.entries(group).map(([names, load]) => ({ heading, load, names: names.split(' ') })),
  );
  const named = all.filter(({ names }) => names.includes(firstWord));
  for (const { heading, load } of named.length > 0 || firstWord === '--version' ? named : all)
    for (const command of [await load()].flat()) program.addCommand(command.helpGroup(heading));
  addExamples(program);
  program.hook('preAction', (_, command) => refuseBlanks(command));
  return program;
}

/** A command that mnme suggests has "..." where a person must say something. */
function refuseBlanks(command: Command): void {
  const given = [...command.args, ...Object.values(command.optsWithGlobals())];
  if (given.some((value) => value === '...' || value === '…')) throw refused('put your own words in place of "..."');
}
