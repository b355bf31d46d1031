// One of the site's installers: its two programs, on one tray at a time.
import PQueue from 'p-queue';
import type { InstallerOutline, InBandPart } from '../../../core/in-band/manifest.js';
import type { LostInstall } from '../../../core/in-band/steps.js';
import { LIMITS } from '../../../core/limits.js';
import { clipDetail } from '../../../core/operation/change-outcome.js';
import { Refusal } from '../../../core/refusal.js';
import type { Submission } from '../../../core/site/hardware.js';
import type { SiteNode } from '../../../core/site/node.js';
import { clipStart, messageOf } from '../../../core/text.js';
import { siteTime } from '../../clock.js';
import { findProgram, runToEnd, type RunOptions } from '../../run-program.js';
import { runUntethered, findUntethered, type UntetheredEnd } from '../../run-untethered.js';
import type { Leave } from '../updater.js';

export interface InstallerSettings extends InstallerOutline {
  install: string[];
  /** Its last line is the version that runs. */
  version: string[];
  isRepeatable: boolean;
  timeoutMs: number;
}

export interface ProgramPlace {
  cwd: string;
  env: NodeJS.ProcessEnv;
}

const VERSION_MS = 60_000;
/** For the whole process. An install never waits behind the readings of a survey. */
const installs = new PQueue({ concurrency: 144 });
const readings = new PQueue({ concurrency: 64 });

export class HostInstaller {
  constructor(
    readonly settings: InstallerSettings,
    readonly part: InBandPart,
    private readonly place: ProgramPlace,
  ) {}

  async requirePrograms(): Promise<void> {
    const { name, install, version } = this.settings;
    for (const [program = ''] of [install, version]) {
      if (!(await findProgram(program, this.place.cwd)))
        throw new Refusal(
          'FAILED_PRECONDITION',
          `the installer ${name} needs ${program}, which is not there or cannot be run`,
        );
    }
  }

  /** Nothing if the program fails, or prints nothing. */
  async readVersion(node: SiteNode): Promise<string | undefined> {
    const [program = '', ...args] = this.settings.version;
    const options = { ...this.#optionsFor(node), timeoutMs: VERSION_MS, outputMibMax: 1 };
    const { output = '', failure } = (await readings.add(() => runToEnd(program, args, options))) ?? {};
    return failure ? undefined : clipDetail(output.trim().split('\n').at(-1)?.trim() ?? '') || undefined;
  }

  install(node: SiteNode, leave: Leave): Promise<Submission> {
    const run = async (): Promise<Submission> => {
      await leave(node);
      const end = await runUntethered(this.#runName(node), this.settings.install, this.#optionsFor(node));
      const output = clipStart(`${this.settings.name}: ${end.output}`, LIMITS.outputLength);
      if (end.exitCode === 0) return { kind: 'done', output };
      // Another try would only meet its timeout again.
      const isOver = end.exitCode !== undefined || this.settings.isRepeatable;
      return { kind: isOver ? 'failed' : 'unknown', error: describeEnd(end), output };
    };
    return installs.add(run).catch((error: unknown) => ({ kind: 'not-started', error: messageOf(error) }));
  }

  /** For an install whose answer was lost, which began between these two times. */
  findEnd(node: SiteNode, after: number, before: number): LostInstall['end'] {
    const found = findUntethered(this.#runName(node), after);
    if (!found) return siteTime() < before + this.settings.timeoutMs ? 'running' : 'cut-short';
    if (found === 'running') return found;
    return found.exitCode === undefined
      ? 'cut-short'
      : { failure: found.exitCode === 0 ? undefined : describeEnd(found) };
  }

  #runName({ id }: SiteNode): string {
    return JSON.stringify([this.place.cwd, this.settings.name, id]);
  }

  #optionsFor({ id, kind, hostname, hostIp }: SiteNode): RunOptions {
    const { version } = this.part;
    return {
      cwd: this.place.cwd,
      env: { ...this.place.env, MNME_NODE: id, MNME_HOST: hostname ?? hostIp ?? id, MNME_VERSION: version },
      input: `${JSON.stringify({ nodes: [{ id, kind, hostname }], version })}\n`,
      timeoutMs: this.settings.timeoutMs,
    };
  }
}

function describeEnd({ exitCode, output }: UntetheredEnd): string {
  const how = exitCode === undefined ? 'it was cut short' : `it exited with code ${exitCode}`;
  return output ? `${how}: ${clipStart(output.replace(/\s+/g, ' '), 140)}` : how;
}
