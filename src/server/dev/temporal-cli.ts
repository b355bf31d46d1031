import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { copyFile, mkdir, mkdtemp, readdir, realpath, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import which from 'which';
import { clip, messageOf } from '../../core/text.js';

const INSTALL_TIMEOUT_MS = 300_000;

/** Finds the Temporal CLI, which holds the embedded server, and installs it into our cache if it must. */
export async function findTemporalCli(): Promise<string> {
  const named = process.env.MNME_TEMPORAL_CLI;
  if (named && !existsSync(named)) throw new Error(`MNME_TEMPORAL_CLI names ${named}, which does not exist`);
  const cached = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'mnme', 'temporal');
  const present = named || (await which('temporal', { nothrow: true })) || (existsSync(cached) && cached);
  if (present) return present;

  const failures: string[] = [];
  await mkdir(dirname(cached), { recursive: true });
  for (const [source, install] of Object.entries({ 'conda-forge': fromCondaForge, "Temporal's site": fromSdk })) {
    const scratch = await mkdtemp(`${cached}-`);
    try {
      // Copied, then renamed: another process must never run half a program.
      await copyFile(await realpath(await install(scratch)), join(scratch, 'whole'));
      await rename(join(scratch, 'whole'), cached);
      return cached;
    } catch (error) {
      failures.push(`${source}: ${clip(messageOf(error).replace(/\s+/g, ' '), 160)}`);
    } finally {
      await rm(scratch, { recursive: true, force: true });
    }
  }
  throw new Error(
    `the Temporal CLI is missing and could not be fetched (${failures.join('; ')}). Install it with ` +
      '"brew install temporal" or from https://docs.temporal.io/cli, and put it on PATH or in MNME_TEMPORAL_CLI',
  );
}

async function fromCondaForge(scratch: string): Promise<string> {
  const found = await Promise.all(['micromamba', 'mamba', 'conda'].map((name) => which(name, { nothrow: true })));
  const installer = found.find((path) => path !== null);
  if (!installer) throw new Error('no micromamba, mamba or conda on PATH');
  console.error('Installing the Temporal CLI from conda-forge...');
  const prefix = join(scratch, 'env');
  const args = ['create', '--yes', '--prefix', prefix, '--override-channels', '-c', 'conda-forge', 'temporalio-cli'];
  await promisify(execFile)(installer, args, { timeout: INSTALL_TIMEOUT_MS });
  return join(prefix, 'bin', 'temporal');
}

/** The SDK downloads the CLI only as a step in starting a server, so start one and stop it. */
async function fromSdk(scratch: string): Promise<string> {
  console.error('Downloading the Temporal CLI...');
  const { TestWorkflowEnvironment } = await import('@temporalio/testing');
  const environment = await TestWorkflowEnvironment.createLocal({
    server: { executable: { type: 'cached-download', downloadDir: scratch } },
  });
  await environment.teardown();
  const [program] = await readdir(scratch);
  if (!program) throw new Error('the download left no file');
  return join(scratch, program);
}
